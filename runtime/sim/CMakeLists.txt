# The simulator, linked into every kernel.so that is built for it.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(ptoc_sim STATIC ${sources})
set_target_properties(ptoc_sim PROPERTIES C_VISIBILITY_PRESET hidden
                                          ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/ptoc)
# Tiles are bytes that are read as many types. Only the multiplier fuses its products and sums, as the chip's does.
target_compile_options(ptoc_sim PRIVATE -fno-strict-aliasing -ffp-contract=off -fno-math-errno -fno-trapping-math
                                        -fopenmp-simd $<$<NOT:$<CONFIG:Debug>>:-O3>)
set_source_files_properties(matmul.c PROPERTIES COMPILE_OPTIONS -ffp-contract=fast)
target_link_libraries(ptoc_sim PUBLIC m)
install(TARGETS ptoc_sim ARCHIVE DESTINATION lib/ptoc)
