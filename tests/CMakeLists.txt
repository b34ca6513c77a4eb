pkg_check_modules(CUNIT REQUIRED IMPORTED_TARGET cunit)

add_library(nnc_unit STATIC unit/unit.c)
target_link_libraries(nnc_unit PUBLIC nnc_support PkgConfig::CUNIT m)

# Makes each unit/FOLDER/test_*.c a program, linked with the other C files there and the given libraries.
function(nnc_unit_tests folder)
  file(GLOB tests CONFIGURE_DEPENDS unit/${folder}/test_*.c)
  file(GLOB shared CONFIGURE_DEPENDS unit/${folder}/*.c)
  list(FILTER shared EXCLUDE REGEX "/test_[^/]*$")
  foreach(source ${tests})
    get_filename_component(name ${source} NAME_WE)
    string(REPLACE test_ test_${folder}_ name ${name})
    add_executable(${name} ${source} ${shared})
    target_link_libraries(${name} PRIVATE nnc_unit ${ARGN})
    target_compile_definitions(${name} PRIVATE NNC_TESTS_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}")
    set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
    if(NOT name MATCHES _codegen_cuda_) # those need a driver, which pytest gives them
      add_test(NAME ${name} COMMAND ${name})
    endif()
  endforeach()
endfunction()

nnc_unit_tests(support)
nnc_unit_tests(ir nnc_ir)
nnc_unit_tests(frontend nnc_frontend)
nnc_unit_tests(transforms nnc_transforms)
nnc_unit_tests(codegen nnc_codegen nnc_transforms nnc_runtime)
nnc_unit_tests(runtime nnc_codegen nnc_runtime)
nnc_unit_tests(cli nnc_commands)

add_subdirectory(fuzz)

# The benchmarks and tests compile these themselves. Here they meet the warnings and the linter.
add_library(compiled_elsewhere OBJECT ../bench/peak.c pipe_model.c endurance/cycles.c endurance/failing_malloc.c
                                   endurance/soak.c)

add_executable(kernel_times ../bench/gpu/kernel_times.c)
target_link_libraries(kernel_times PRIVATE nnc_commands)

# Its fibers are written for one processor.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  add_subdirectory(cuda)
endif()
