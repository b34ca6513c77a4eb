file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(nnc_runtime_objects OBJECT ${sources})
set_target_properties(nnc_runtime_objects PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)

# Only the header is used, so this machine's serves a cross build too. A copy keeps its neighbours out of that.
find_file(XXHASH_HEADER xxhash.h HINTS /usr/include NO_CMAKE_FIND_ROOT_PATH REQUIRED)
configure_file(${XXHASH_HEADER} borrowed/xxhash.h COPYONLY)
target_include_directories(nnc_runtime_objects SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/borrowed)

add_library(nnc_runtime STATIC $<TARGET_OBJECTS:nnc_runtime_objects>)
add_library(nnc_runtime_shared SHARED $<TARGET_OBJECTS:nnc_runtime_objects>)
set_target_properties(nnc_runtime_shared PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)

# Applications write #include <nnc.h>, and must not see the private headers beside it.
configure_file(nnc.h ${PROJECT_BINARY_DIR}/include/nnc.h COPYONLY)
foreach(library nnc_runtime nnc_runtime_shared)
  set_target_properties(${library} PROPERTIES OUTPUT_NAME nnc)
  target_include_directories(${library} INTERFACE $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>
                             $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  # cuda/driver.c refers to libdl only weakly, so --as-needed would drop it.
  target_link_libraries(${library} PRIVATE Threads::Threads m -Wl,--push-state,--no-as-needed,-ldl,--pop-state)
endforeach()

# As the installed package names them.
add_library(nnc::nnc ALIAS nnc_runtime_shared)
add_library(nnc::static ALIAS nnc_runtime)
set_target_properties(nnc_runtime_shared PROPERTIES EXPORT_NAME nnc)
set_target_properties(nnc_runtime PROPERTIES EXPORT_NAME static)

install(TARGETS nnc_runtime nnc_runtime_shared EXPORT nnc-targets COMPONENT runtime)
install(FILES nnc.h TYPE INCLUDE COMPONENT runtime)
