pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
pkg_check_modules(OPENBLAS REQUIRED IMPORTED_TARGET openblas)
pkg_check_modules(LIBZIP REQUIRED IMPORTED_TARGET libzip)
find_package(ZLIB REQUIRED) # a static libzip does not bring it

add_compile_definitions(PTOC_VERSION="${PROJECT_VERSION}")
ptoc_library(ptoc_tools ROOT lib LINK ptoc_frontend ptoc_passes ptoc_backend ptoc_device ptoc_timing PkgConfig::JANSSON
                                      PkgConfig::OPENBLAS PkgConfig::LIBZIP ZLIB::ZLIB ${CMAKE_DL_LIBS})

file(GLOB commands CONFIGURE_DEPENDS ptoc/*.c)
add_executable(ptoc ${commands})
target_link_libraries(ptoc PRIVATE ptoc_tools)

add_executable(ptoc-opt ptoc-opt/main.c ptoc-opt/expectations.c $<TARGET_OBJECTS:ptoc_tools.options>)
target_link_libraries(ptoc-opt PRIVATE ptoc_passes ptoc_frontend)

add_executable(ptoc-check-pass ptoc-check-pass/main.c)
target_link_libraries(ptoc-check-pass PRIVATE ptoc_tools)

# Plugins call the IR's functions in the program that loads them.
foreach(program ptoc ptoc-opt ptoc-check-pass)
  target_link_options(${program} PRIVATE LINKER:--whole-archive,$<TARGET_FILE:ptoc_ir>,--no-whole-archive
                      LINKER:--export-dynamic-symbol=ptoc_*)
endforeach()

configure_file(lib/pipeline/harness.py ${PROJECT_BINARY_DIR}/share/ptoc/harness.py COPYONLY)
configure_file(lib/pipeline/graphs.py ${PROJECT_BINARY_DIR}/share/ptoc/graphs.py COPYONLY)

add_subdirectory(install)
