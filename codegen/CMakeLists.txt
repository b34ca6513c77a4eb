find_program(LLVM_CONFIG NAMES llvm-config-19 llvm-config-22 llvm-config-21 llvm-config-20 llvm-config-18
             llvm-config REQUIRED)
foreach(query includedir libdir bindir libs)
  execute_process(COMMAND ${LLVM_CONFIG} --${query} OUTPUT_VARIABLE llvm_${query}
                  OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
endforeach()
find_program(NNC_LLD NAMES ld.lld HINTS ${llvm_bindir} REQUIRED)

nnc_library(codegen nnc_ir Threads::Threads ${llvm_libs})
target_include_directories(nnc_codegen SYSTEM PRIVATE ${llvm_includedir})
target_link_directories(nnc_codegen PUBLIC ${llvm_libdir})
target_compile_definitions(nnc_codegen PRIVATE NNC_LLD_PATH="${NNC_LLD}")
