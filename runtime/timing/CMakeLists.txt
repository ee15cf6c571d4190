file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(ptoc_timing STATIC ${sources})
target_link_libraries(ptoc_timing PUBLIC m)
