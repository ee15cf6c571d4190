# Its test links it with a kernel; this compiles it with the project's warnings, and for the linter.
add_library(compatibility_caller OBJECT Inputs/1/caller.c)

# Compiling it is the test.
add_library(compatibility_layout OBJECT Inputs/1/layout.c)
target_link_libraries(compatibility_layout PRIVATE ptoc_ir)
