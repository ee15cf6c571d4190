# A stand-in for CANN, laid out like the real one. RUN lines know its root as %{cann}.
set(root ${PROJECT_BINARY_DIR}/test/cann)

add_executable(bisheng Inputs/bisheng.c)
target_link_libraries(bisheng PRIVATE ptoc_backend)
set_target_properties(bisheng PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${root}/bin)

# The stand-in has all of its functions in one library, but each library that ptoc asks for exists.
add_library(stand_in_runtime SHARED Inputs/runtime.c)
target_include_directories(stand_in_runtime PUBLIC ${PROJECT_SOURCE_DIR}/runtime/pto/include)
target_compile_options(stand_in_runtime PRIVATE -fno-sanitize=all)
target_link_options(stand_in_runtime PRIVATE -fno-sanitize=all)
set_target_properties(stand_in_runtime PROPERTIES OUTPUT_NAME runtime LIBRARY_OUTPUT_DIRECTORY ${root}/lib64)
file(MAKE_DIRECTORY ${root}/lib64)
foreach(name acl_rt profapi)
  file(CREATE_LINK libruntime.so ${root}/lib64/lib${name}.so SYMBOLIC)
endforeach()

# It ships PTO headers, and its bisheng finds the simulator as ptoc does.
file(CREATE_LINK ../../share/ptoc/include ${root}/include SYMBOLIC)
file(CREATE_LINK ../../share ${root}/share SYMBOLIC)
file(CREATE_LINK ../../lib ${root}/lib SYMBOLIC)
configure_file(Inputs/host_macros.hpp ${root}/host_macros.hpp COPYONLY)
file(CONFIGURE OUTPUT ${root}/${CMAKE_SYSTEM_PROCESSOR}-linux/ascend_toolkit_install.info
     CONTENT "package_name=stand-in\nversion=9.2.0\n")

add_custom_target(stand_in_toolkit DEPENDS bisheng stand_in_runtime)
