# The installed tree has the layout of the build tree, and every path in it is relative, so it can be moved.
include(CMakePackageConfigHelpers)
configure_file(ptoc.pc.in ptoc.pc @ONLY)
write_basic_package_version_file(ptocConfigVersion.cmake COMPATIBILITY AnyNewerVersion)

install(TARGETS ptoc ptoc-opt ptoc-check-pass RUNTIME DESTINATION bin)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/ptoc DESTINATION include)
install(DIRECTORY ${PROJECT_BINARY_DIR}/share/ptoc DESTINATION share PATTERN __pycache__ EXCLUDE)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/ir/target/chips editors DESTINATION share/ptoc PATTERN *.cmake EXCLUDE)
install(FILES ptocConfig.cmake ${CMAKE_CURRENT_BINARY_DIR}/ptocConfigVersion.cmake DESTINATION lib/cmake/ptoc)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/ptoc.pc DESTINATION lib/pkgconfig)
install(FILES completion.bash DESTINATION share/bash-completion/completions RENAME ptoc)

if(NOT CMAKE_CROSSCOMPILING)
  add_custom_command(OUTPUT ptoc.1 DEPENDS ptoc ptoc.1.in write_manual.cmake
                     COMMAND ${CMAKE_COMMAND} -D PTOC=$<TARGET_FILE:ptoc> -D VERSION=${PROJECT_VERSION}
                             -P ${CMAKE_CURRENT_SOURCE_DIR}/write_manual.cmake)
  add_custom_target(manual ALL DEPENDS ptoc.1)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/ptoc.1 DESTINATION share/man/man1)
endif()
