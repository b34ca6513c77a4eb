# The buffer protocol joined the stable ABI in 3.11.
find_package(Python 3.11 COMPONENTS Interpreter Development.Module)
if(NOT Python_FOUND)
  if(SKBUILD)
    message(FATAL_ERROR "The Python package needs Python's headers: install python3-dev")
  endif()
  message(STATUS "No headers of Python 3.11 or later: the Python package will not be built")
  return()
endif()

# The build folder holds an importable package: the extension, and links to the sources and the command.
set(package ${PROJECT_BINARY_DIR}/python/nnc)
file(MAKE_DIRECTORY ${package})
file(GLOB modules CONFIGURE_DEPENDS nnc/*.py nnc/*.pyi nnc/py.typed)
foreach(target ${modules} ${PROJECT_BINARY_DIR}/nnc)
  get_filename_component(name ${target} NAME)
  file(CREATE_LINK ${target} ${package}/${name} SYMBOLIC)
endforeach()

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(nnc_python MODULE ${sources})
target_compile_definitions(nnc_python PRIVATE Py_LIMITED_API=0x030b0000)
target_link_libraries(nnc_python PRIVATE nnc_runtime Python::Module)
# Its copy of the runtime must not mix with a libnnc.so in the same process.
target_link_options(nnc_python PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(nnc_python PROPERTIES PREFIX "" OUTPUT_NAME _native SUFFIX .abi3.so
                      LIBRARY_OUTPUT_DIRECTORY ${package} C_VISIBILITY_PRESET hidden)

if(SKBUILD)
  # The package has a copy of the command, so that it never depends on PATH.
  install(TARGETS nnc_python nnc_cli DESTINATION nnc COMPONENT python)
  find_program(PATCHELF patchelf REQUIRED)
  install(CODE "set(command \"$<TARGET_FILE:nnc_cli>\")
                set(linker \"${NNC_LLD}\")
                set(patchelf \"${PATCHELF}\")
                include(\"${PROJECT_SOURCE_DIR}/packaging/carry-libraries.cmake\")" COMPONENT python)
endif()
