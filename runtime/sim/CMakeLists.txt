# ptoc_sim is linked into every kernel.so that is built for the simulator.
file(GLOB sources CONFIGURE_DEPENDS *.c cce/*.c)
set_source_files_properties(matmul.c PROPERTIES COMPILE_OPTIONS -ffp-contract=fast)
function(add_simulator name)
  add_library(${name} STATIC ${sources})
  set_target_properties(${name} PROPERTIES C_VISIBILITY_PRESET hidden)
  # Tiles are bytes that are read as many types. Only the multiplier fuses its products and sums, as the chip's does.
  target_compile_options(${name} PRIVATE -fno-strict-aliasing -ffp-contract=off -fno-math-errno -fno-trapping-math
                                         -fopenmp-simd $<$<NOT:$<CONFIG:Debug>>:-O3>)
  target_link_libraries(${name} PUBLIC m)
endfunction()
add_simulator(ptoc_sim)
set_target_properties(ptoc_sim PROPERTIES ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/ptoc)

# A kernel.so must load into any process, so it is never sanitized; the tests then link a simulator that is.
if(CMAKE_C_FLAGS MATCHES -fsanitize)
  add_simulator(ptoc_tested_sim)
else()
  add_library(ptoc_tested_sim ALIAS ptoc_sim)
endif()
install(TARGETS ptoc_sim ARCHIVE DESTINATION lib/ptoc)
