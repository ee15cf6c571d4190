add_library(ptoc_kernel STATIC kernel.c)
set_target_properties(ptoc_kernel PROPERTIES C_VISIBILITY_PRESET hidden
                      ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/ptoc)
install(TARGETS ptoc_kernel ARCHIVE DESTINATION lib/ptoc)
