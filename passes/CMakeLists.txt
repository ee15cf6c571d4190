ptoc_library(ptoc_passes LINK ptoc_ir ptoc_timing ${CMAKE_DL_LIBS})
