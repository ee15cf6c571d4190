# `tools/dev fuzz` builds with libFuzzer. Elsewhere the readers only replay the files that they are given.
ptoc_test_program(fuzz-readers Inputs/readers.c LINK ptoc_tools)
if(CMAKE_C_FLAGS MATCHES fuzzer)
  target_link_options(fuzz-readers PRIVATE -fsanitize=fuzzer)
else()
  target_sources(fuzz-readers PRIVATE Inputs/replay.c)
endif()
