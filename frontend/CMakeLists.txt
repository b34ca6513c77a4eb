pkg_check_modules(PROTOBUF_C REQUIRED IMPORTED_TARGET libprotobuf-c)
find_program(PROTOC_C protoc-c REQUIRED)

# The schema is named from the root, so that its header is included as "frontend/onnx.pb-c.h".
set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
add_custom_command(
  OUTPUT ${generated}/frontend/onnx.pb-c.c ${generated}/frontend/onnx.pb-c.h
  COMMAND ${PROTOC_C} --c_out=${generated} -I ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/onnx.proto
  DEPENDS onnx.proto)

nnc_library(frontend nnc_ir PkgConfig::PROTOBUF_C)
target_sources(nnc_frontend PRIVATE ${generated}/frontend/onnx.pb-c.c ${generated}/frontend/onnx.pb-c.h)
target_include_directories(nnc_frontend SYSTEM PUBLIC ${generated})
