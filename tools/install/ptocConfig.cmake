# find_package(ptoc) gives ptoc::plugin, for a MODULE library that holds a pass, and the programs ptoc::ptoc,
# ptoc::ptoc-opt and ptoc::ptoc-check-pass.
get_filename_component(ptoc_PREFIX "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
if(NOT TARGET ptoc::plugin)
  add_library(ptoc::plugin INTERFACE IMPORTED)
  set_target_properties(ptoc::plugin PROPERTIES INTERFACE_INCLUDE_DIRECTORIES "${ptoc_PREFIX}/include"
                                                INTERFACE_COMPILE_FEATURES c_std_11)
  foreach(ptoc_PROGRAM ptoc ptoc-opt ptoc-check-pass)
    add_executable(ptoc::${ptoc_PROGRAM} IMPORTED)
    set_target_properties(ptoc::${ptoc_PROGRAM} PROPERTIES IMPORTED_LOCATION "${ptoc_PREFIX}/bin/${ptoc_PROGRAM}")
  endforeach()
endif()
