pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
pkg_check_modules(LIBZIP REQUIRED IMPORTED_TARGET libzip)

# All but main.c is a library, for the unit tests.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/main.c$")
add_library(nnc_commands STATIC ${sources})
target_link_libraries(nnc_commands PUBLIC nnc_frontend nnc_transforms nnc_codegen nnc_ir nnc_runtime
                      PkgConfig::JANSSON PkgConfig::LIBZIP m)

set(template ${CMAKE_CURRENT_BINARY_DIR}/report_template.h)
file(GLOB parts CONFIGURE_DEPENDS html/*.html html/*.css html/*.js)
add_custom_command(
  OUTPUT ${template}
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=${template} -P ${CMAKE_CURRENT_SOURCE_DIR}/html/embed.cmake
  DEPENDS html/embed.cmake ${parts})
target_sources(nnc_commands PRIVATE ${template})
target_include_directories(nnc_commands SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

add_executable(nnc_cli main.c)
target_link_libraries(nnc_cli PRIVATE nnc_commands)
set_target_properties(nnc_cli PROPERTIES OUTPUT_NAME nnc INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS nnc_cli COMPONENT compiler)

# Installs what the command prints with the remaining arguments.
function(install_printed path)
  get_filename_component(folder ${path} DIRECTORY)
  get_filename_component(name ${path} NAME)
  set(file ${CMAKE_CURRENT_BINARY_DIR}/${name})
  add_custom_command(TARGET nnc_cli POST_BUILD COMMAND nnc_cli ${ARGN} > ${file} BYPRODUCTS ${file})
  install(FILES ${file} DESTINATION ${folder} COMPONENT compiler)
endfunction()

if(NOT CMAKE_CROSSCOMPILING)
  install_printed(${CMAKE_INSTALL_MANDIR}/man1/nnc.1 --manual)
  install_printed(${CMAKE_INSTALL_DATADIR}/bash-completion/completions/nnc.bash --completion bash)
  install_printed(${CMAKE_INSTALL_DATADIR}/zsh/site-functions/_nnc --completion zsh)
  install_printed(${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d/nnc.fish --completion fish)
endif()
