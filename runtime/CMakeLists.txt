file(GLOB lists CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */CMakeLists.txt)
foreach(list ${lists})
  get_filename_component(folder ${list} DIRECTORY)
  add_subdirectory(${folder})
endforeach()

file(GLOB acl_sources CONFIGURE_DEPENDS acl/*.c)
add_library(ptoc_device STATIC device.c ${acl_sources})
target_link_libraries(ptoc_device PUBLIC ${CMAKE_DL_LIBS})

foreach(library ptoc_sim ptoc_kernel ptoc_pto ptoc_host_acl ptoc_timed_launch)
  target_compile_options(${library} PRIVATE -fno-sanitize=all)
endforeach()
