# Without NNC_FUZZ the targets are compiled but not linked, so that every build keeps them up to date.
function(nnc_fuzzer name)
  cmake_parse_arguments(PARSE_ARGV 1 "" "" "" "SOURCES;LIBRARIES")
  if(NNC_FUZZ)
    add_executable(fuzz_${name} ${_SOURCES})
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(fuzz_${name} OBJECT ${_SOURCES})
  endif()
  target_link_libraries(fuzz_${name} PRIVATE ${_LIBRARIES} m)
endfunction()

pkg_check_modules(NUMPY_FILES REQUIRED IMPORTED_TARGET jansson libzip)
set(numpy_files data/array.c data/npy.c data/npz.c report.c)
list(TRANSFORM numpy_files PREPEND ${PROJECT_SOURCE_DIR}/cli/)

nnc_fuzzer(model SOURCES fuzz_model.c mutate_protobuf.c LIBRARIES nnc_frontend)
nnc_fuzzer(npy SOURCES fuzz_npy.c ${numpy_files} LIBRARIES nnc_ir nnc_runtime PkgConfig::NUMPY_FILES)
nnc_fuzzer(npz SOURCES fuzz_npz.c ${numpy_files} LIBRARIES nnc_ir nnc_runtime PkgConfig::NUMPY_FILES)

# These compare no bytes of the input, and tracing their comparisons would take a quarter of the time.
if(NNC_FUZZ)
  target_compile_options(nnc_support PRIVATE -fno-sanitize-coverage=trace-cmp)
  target_compile_options(nnc_ir PRIVATE -fno-sanitize-coverage=trace-cmp)
endif()
