file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(ptoc_passes STATIC ${sources})
target_link_libraries(ptoc_passes PUBLIC ptoc_ir PRIVATE ${CMAKE_DL_LIBS})
