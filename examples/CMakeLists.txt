add_executable(classify classify.c)
target_link_libraries(classify PRIVATE nnc_runtime_shared)
set_target_properties(classify PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# A sanitized program cannot be static.
if(NOT NNC_SANITIZE)
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  add_subdirectory(static)
endif()
