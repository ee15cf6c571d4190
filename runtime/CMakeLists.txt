ptoc_library(ptoc_device ROOT device LINK ${CMAKE_DL_LIBS})
ptoc_library(ptoc_timing ROOT timing LINK m)

# These go into a kernel.so. It must load into any process, so it is never sanitized.
foreach(folder abi pto sim)
  add_subdirectory(${folder})
endforeach()
foreach(library ptoc_kernel ptoc_pto ptoc_host_acl ptoc_timed_launch)
  target_compile_options(${library} PRIVATE -fno-sanitize=all)
endforeach()
