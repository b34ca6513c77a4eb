find_program(LLVM_CONFIG NAMES llvm-config-19 llvm-config-22 llvm-config-21 llvm-config-20 llvm-config-18
             llvm-config REQUIRED)
foreach(query includedir libdir bindir libs version)
  execute_process(COMMAND ${LLVM_CONFIG} --${query} OUTPUT_VARIABLE llvm_${query}
                  OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
endforeach()
string(REGEX MATCH "^[0-9]+" major ${llvm_version})
set(NNC_LLVM_MAJOR ${major} PARENT_SCOPE)
find_program(NNC_LLD NAMES ld.lld HINTS ${llvm_bindir} REQUIRED)

set(embedded ${CMAKE_CURRENT_BINARY_DIR}/cuda_templates.h)
file(GLOB templates CONFIGURE_DEPENDS cuda/templates/*.cuh)
add_custom_command(
  OUTPUT ${embedded}
  COMMAND ${CMAKE_COMMAND} -DTEMPLATES=${CMAKE_CURRENT_SOURCE_DIR}/cuda/templates -DOUTPUT=${embedded} -P
          ${CMAKE_CURRENT_SOURCE_DIR}/cuda/embed.cmake
  DEPENDS cuda/embed.cmake ${templates})

nnc_library(codegen nnc_ir Threads::Threads ${CMAKE_DL_LIBS} ${llvm_libs})
target_sources(nnc_codegen PRIVATE ${embedded})
target_include_directories(nnc_codegen SYSTEM PRIVATE ${llvm_includedir} ${CMAKE_CURRENT_BINARY_DIR})
target_link_directories(nnc_codegen PUBLIC ${llvm_libdir})
target_compile_definitions(nnc_codegen PRIVATE NNC_LLD_PATH="${NNC_LLD}")
