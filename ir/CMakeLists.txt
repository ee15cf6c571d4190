file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(ptoc_ir STATIC ${sources})
target_link_libraries(ptoc_ir PUBLIC m)

find_package(LibXml2 REQUIRED)
include(target/chips/embed.cmake)
target_include_directories(ptoc_ir PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(ptoc_ir PUBLIC LibXml2::LibXml2)
