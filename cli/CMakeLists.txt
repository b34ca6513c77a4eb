pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
pkg_check_modules(LIBZIP REQUIRED IMPORTED_TARGET libzip)

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(nnc_cli ${sources})
target_link_libraries(nnc_cli PRIVATE nnc_frontend nnc_transforms nnc_codegen nnc_ir nnc_runtime
                      PkgConfig::JANSSON PkgConfig::LIBZIP m)
set_target_properties(nnc_cli PROPERTIES OUTPUT_NAME nnc INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS nnc_cli COMPONENT compiler)
