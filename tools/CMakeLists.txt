pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
pkg_check_modules(OPENBLAS REQUIRED IMPORTED_TARGET openblas)
pkg_check_modules(LIBZIP REQUIRED IMPORTED_TARGET libzip)

# Everything behind the command line, so that tests can link it too.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS ptoc/*.c bench/*.c reference/*.c tensors/*.c validation/*.c
     report/*.c mcp/*.c pipeline/*.c tuning/*.c)
list(FILTER sources EXCLUDE REGEX "/ptoc/main.c$")
add_library(ptoc_commands STATIC ${sources})
target_compile_definitions(ptoc_commands PRIVATE PTOC_VERSION="${PROJECT_VERSION}")
target_link_libraries(ptoc_commands PUBLIC ptoc_ir ptoc_timing PkgConfig::JANSSON PkgConfig::OPENBLAS ${CMAKE_DL_LIBS})
target_link_libraries(ptoc_commands PUBLIC ptoc_frontend ptoc_passes ptoc_backend ptoc_device PkgConfig::LIBZIP)

add_executable(ptoc ptoc/main.c)
target_link_libraries(ptoc PRIVATE ptoc_commands)

add_executable(ptoc-opt ptoc-opt/main.c ptoc-opt/expectations.c)
target_compile_definitions(ptoc-opt PRIVATE PTOC_VERSION="${PROJECT_VERSION}")
target_link_libraries(ptoc-opt PRIVATE ptoc_passes ptoc_frontend)

add_executable(ptoc-check-pass ptoc-check-pass/main.c)
target_link_libraries(ptoc-check-pass PRIVATE ptoc_commands)

# Plugins call the IR's functions in the program that loads them.
foreach(program ptoc ptoc-opt ptoc-check-pass)
  target_link_options(${program} PRIVATE LINKER:--whole-archive,$<TARGET_FILE:ptoc_ir>,--no-whole-archive
                      LINKER:--export-dynamic-symbol=ptoc_*)
endforeach()

configure_file(pipeline/harness.py ${PROJECT_BINARY_DIR}/share/ptoc/harness.py COPYONLY)
configure_file(pipeline/graphs.py ${PROJECT_BINARY_DIR}/share/ptoc/graphs.py COPYONLY)

add_subdirectory(install)
