# A program that holds two models and the runtime. Against an installed nnc:
#
#     cmake -S examples/static -B /tmp/static && cmake --build /tmp/static && /tmp/static/two_models
cmake_minimum_required(VERSION 3.20)
project(two_models C)
if(NOT TARGET nnc::static)
  find_package(nnc REQUIRED)
endif()

nnc_compile_model(exact MODEL ../digits.onnx STATIC OPTIONS --cpu portable)
nnc_compile_model(small MODEL ../digits.onnx STATIC OPTIONS --cpu portable --quantize int8-weights)

add_executable(two_models two_models.c)
target_link_libraries(two_models PRIVATE exact small nnc::static)
target_link_options(two_models PRIVATE -static)
