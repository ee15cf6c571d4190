file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(ptoc_ir STATIC ${sources})
target_link_libraries(ptoc_ir PUBLIC m)
