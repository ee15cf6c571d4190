ptoc_library(ptoc_device ROOT device LINK ${CMAKE_DL_LIBS})
ptoc_library(ptoc_timing ROOT timing LINK m)

# These go into a kernel.so. It must load into any process, so it is never sanitized.
foreach(folder abi pto sim)
  add_subdirectory(${folder})
endforeach()
foreach(library ptoc_kernel ptoc_pto ptoc_host_acl ptoc_timed_launch)
  target_compile_options(${library} PRIVATE -fno-sanitize=all)
endforeach()

# All that a kernel from LLVM needs besides the C library, as one object. A bare linker can then make the kernel.so.
set(runtime ${PROJECT_BINARY_DIR}/lib/ptoc/runtime.o)
add_custom_command(OUTPUT ${runtime} DEPENDS ptoc_kernel ptoc_sim
                   COMMAND ${CMAKE_C_COMPILER} -r -nostdlib -Wl,-S,--whole-archive $<TARGET_FILE:ptoc_kernel>
                           $<TARGET_FILE:ptoc_sim> -Wl,--no-whole-archive -lgcc -o ${runtime})
add_custom_target(ptoc_runtime DEPENDS ${runtime})
install(FILES ${runtime} DESTINATION lib/ptoc)

# The Python package loads this, so it is never sanitized.
add_library(ptoc_unchanged MODULE python/unchanged.c)
target_compile_options(ptoc_unchanged PRIVATE -fno-sanitize=all)
target_link_options(ptoc_unchanged PRIVATE -fno-sanitize=all)
set_target_properties(ptoc_unchanged PROPERTIES PREFIX "" OUTPUT_NAME unchanged
                                                LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/ptoc)
install(TARGETS ptoc_unchanged DESTINATION lib/ptoc)
