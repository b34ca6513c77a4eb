# nnc_compile_model(NAME MODEL file [STATIC] [OPTIONS flag...] [DEPENDS file...])
#
# Compiles an ONNX model at build time, as the target NAME.
#
#   By default  writes the artifact NAME.so into the current build folder. The target's property NNC_ARTIFACT
#               is its path.
#   STATIC      makes a static library. What links to it can include NAME.h and call NAME_load. It needs
#               nnc::nnc or nnc::static too.
#   OPTIONS     go to `nnc compile`, which runs in the current source folder. A cross build for AArch64 adds --triple.
#   DEPENDS     are further files that it reads, such as external data and samples.
function(nnc_compile_model name)
  cmake_parse_arguments(PARSE_ARGV 1 arg STATIC MODEL "OPTIONS;DEPENDS")
  if(NOT arg_MODEL OR arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "Usage: nnc_compile_model(NAME MODEL file [STATIC] [OPTIONS flag...] [DEPENDS file...])")
  endif()
  if(TARGET nnc_cli)
    set(NNC_EXECUTABLE nnc_cli)
  elseif(NOT NNC_EXECUTABLE)
    message(FATAL_ERROR "nnc_compile_model needs the nnc command: install it, or set NNC_EXECUTABLE")
  endif()
  if(CMAKE_CROSSCOMPILING AND CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
    list(PREPEND arg_OPTIONS --triple aarch64-linux-gnu)
  endif()

  get_filename_component(model "${arg_MODEL}" ABSOLUTE)
  set(folder "${CMAKE_CURRENT_BINARY_DIR}")
  set(outputs "${folder}/${name}.so")
  if(arg_STATIC)
    set(outputs "${folder}/${name}.o" "${folder}/${name}.h")
    list(PREPEND arg_OPTIONS --emit obj)
  endif()
  list(GET outputs 0 output)
  add_custom_command(
    OUTPUT ${outputs}
    COMMAND "${NNC_EXECUTABLE}" compile "${model}" -o "${output}" --quiet ${arg_OPTIONS}
    DEPENDS "${model}" "${NNC_EXECUTABLE}" ${arg_DEPENDS}
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    COMMENT "Compiling the model ${name}"
    VERBATIM)

  if(arg_STATIC)
    add_library(${name} STATIC ${outputs})
    get_property(languages GLOBAL PROPERTY ENABLED_LANGUAGES)
    list(FILTER languages INCLUDE REGEX "^(C|CXX)$")
    list(GET languages 0 language)
    set_target_properties(${name} PROPERTIES LINKER_LANGUAGE ${language})
    target_include_directories(${name} INTERFACE "${folder}")
  else()
    add_custom_target(${name} ALL DEPENDS ${outputs})
    set_target_properties(${name} PROPERTIES NNC_ARTIFACT "${output}")
  endif()
endfunction()
