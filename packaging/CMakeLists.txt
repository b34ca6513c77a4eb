# What other builds and package managers need: a CMake package, pkg-config, and Debian packages.
include(CMakePackageConfigHelpers)
include(nnc-compile-model.cmake)

set(folder ${CMAKE_INSTALL_LIBDIR}/cmake/nnc)
configure_package_config_file(nnc-config.cmake.in nnc-config.cmake INSTALL_DESTINATION ${folder}
                              PATH_VARS CMAKE_INSTALL_BINDIR)
# Every release serves programs that were written for an earlier one.
write_basic_package_version_file(nnc-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(EXPORT nnc-targets NAMESPACE nnc:: DESTINATION ${folder} COMPONENT runtime)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/nnc-config.cmake ${CMAKE_CURRENT_BINARY_DIR}/nnc-config-version.cmake
              nnc-compile-model.cmake DESTINATION ${folder} COMPONENT runtime)

# Its paths are relative, so that they follow `cmake --install --prefix`.
file(RELATIVE_PATH include_from_pkgconfig ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(nnc.pc.in nnc.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/nnc.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig COMPONENT runtime)

set(CPACK_GENERATOR DEB)
set(CPACK_OUTPUT_CONFIG_FILE ${PROJECT_BINARY_DIR}/CPackConfig.cmake)
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_PACKAGE_CONTACT "The nnc project")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_RUNTIME_PACKAGE_NAME nnc-runtime)
set(CPACK_DEBIAN_RUNTIME_PACKAGE_SECTION libs)
set(CPACK_DEBIAN_RUNTIME_DESCRIPTION "The library that loads and runs compiled models, with its header.")
set(CPACK_DEBIAN_COMPILER_PACKAGE_NAME nnc)
set(CPACK_DEBIAN_COMPILER_DESCRIPTION "The command that compiles, runs and measures ONNX models.")
set(CPACK_DEBIAN_COMPILER_PACKAGE_RECOMMENDS nnc-runtime)
set(CPACK_COMPONENTS_ALL runtime)
if(NNC_COMPILER)
  list(APPEND CPACK_COMPONENTS_ALL compiler)
  set(CPACK_DEBIAN_COMPILER_PACKAGE_DEPENDS "libllvm${NNC_LLVM_MAJOR}, lld-${NNC_LLVM_MAJOR}")
endif()
if(CMAKE_CROSSCOMPILING AND CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  set(CPACK_DEBIAN_PACKAGE_ARCHITECTURE arm64)
  set(CPACK_DEBIAN_RUNTIME_PACKAGE_DEPENDS libc6)
else()
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
endif()
include(CPack)
