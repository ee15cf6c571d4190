# ptoc_sim is linked into every kernel.so that is built for the simulator.
set(CMAKE_C_VISIBILITY_PRESET hidden)
# Tiles are bytes that are read as many types. Only the multiplier fuses its products and sums, as the chip's does.
set(options -fno-strict-aliasing -ffp-contract=off -fno-math-errno -fno-trapping-math -fopenmp-simd
            $<$<NOT:$<CONFIG:Debug>>:-O3>)
set_source_files_properties(instructions/matmul.c PROPERTIES COMPILE_OPTIONS -ffp-contract=fast)
ptoc_library(ptoc_sim OPTIONS ${options} -fno-sanitize=all LINK m)
set_target_properties(ptoc_sim PROPERTIES ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/ptoc)

# A kernel.so must load into any process, so it is never sanitized; the tests then link a simulator that is.
if(CMAKE_C_FLAGS MATCHES -fsanitize)
  ptoc_library(ptoc_tested_sim OPTIONS ${options} LINK m)
else()
  add_library(ptoc_tested_sim ALIAS ptoc_sim)
endif()
install(TARGETS ptoc_sim ARCHIVE DESTINATION lib/ptoc)
