# Its test links it with a kernel; this compiles it with the project's warnings, and for the linter.
add_library(compatibility_caller OBJECT Inputs/1/caller.c)
