pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
pkg_check_modules(LIBZIP REQUIRED IMPORTED_TARGET libzip)

# All but main.c is a library, for the unit tests.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/main.c$")
add_library(nnc_commands STATIC ${sources})
target_link_libraries(nnc_commands PUBLIC nnc_frontend nnc_transforms nnc_codegen nnc_ir nnc_runtime
                      PkgConfig::JANSSON PkgConfig::LIBZIP m)

add_executable(nnc_cli main.c)
target_link_libraries(nnc_cli PRIVATE nnc_commands)
set_target_properties(nnc_cli PROPERTIES OUTPUT_NAME nnc INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS nnc_cli COMPONENT compiler)
