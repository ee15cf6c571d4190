add_library(ptoc_kernel STATIC kernel.c)
set_target_properties(ptoc_kernel PROPERTIES C_VISIBILITY_PRESET hidden)
