# Run while a wheel is installed. Puts the linker, and the libraries that it and the command load, into the
# package's lib/, with their licences. Needs `command`, `linker` and `patchelf`.
set(package "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/nnc")
file(MAKE_DIRECTORY ${package}/lib)
file(REAL_PATH ${linker} linker)

# Every system has these. A driver or NVRTC in the same process may need them to be newer than ours.
file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${command} ${linker} RESOLVED_DEPENDENCIES_VAR libraries
     CONFLICTING_DEPENDENCIES_PREFIX several
     PRE_EXCLUDE_REGEXES "^(ld-linux.*|libc|libm|libdl|libpthread|librt|libstdc\\+\\+|libgcc_s)\\.so")
foreach(name ${several_FILENAMES}) # one file, by way of different links
  list(GET several_${name} 0 path)
  list(APPEND libraries ${path})
endforeach()

# An RPATH, since LD_LIBRARY_PATH could override a RUNPATH.
function(set_search_path file path)
  execute_process(COMMAND ${patchelf} --force-rpath --set-rpath ${path} ${file} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

function(carry_licence file)
  string(REGEX REPLACE "^/usr" "" listed ${file}) # its package may have listed it with or without /usr
  execute_process(COMMAND dpkg-query --search *${listed} OUTPUT_VARIABLE owner ERROR_QUIET)
  string(REGEX MATCH "^[^:]+" owner "${owner}")
  if(owner AND EXISTS /usr/share/doc/${owner}/copyright)
    configure_file(/usr/share/doc/${owner}/copyright ${package}/licences/${owner} COPYONLY)
  endif()
endfunction()

function(carry file name)
  file(REAL_PATH ${file} file)
  configure_file(${file} ${package}/lib/${name} COPYONLY)
  set_search_path(${package}/lib/${name} "$ORIGIN")
  carry_licence(${file})
endfunction()

foreach(library ${libraries})
  get_filename_component(name ${library} NAME)
  carry(${library} ${name})
endforeach()
carry(${linker} ld.lld)
set_search_path(${package}/nnc "$ORIGIN/lib")
if(EXISTS /usr/share/common-licenses) # to which Debian's statements refer
  file(COPY /usr/share/common-licenses DESTINATION ${package}/licences)
endif()
