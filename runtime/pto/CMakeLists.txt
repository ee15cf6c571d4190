# What a kernel.so that is built from C++ links, besides the simulator.
add_library(ptoc_pto STATIC core.c launch.c scalar_access.c)
add_library(ptoc_host_acl STATIC host_acl.c)
# For --time. It has its own copy of the cycle model, as a kernel.so hides its symbols and is never sanitized.
file(GLOB model CONFIGURE_DEPENDS ../timing/*.c)
add_library(ptoc_timed_launch STATIC timed_launch.c ${model})
foreach(library ptoc_pto ptoc_host_acl ptoc_timed_launch)
  target_include_directories(${library} PUBLIC include)
  set_target_properties(${library} PROPERTIES C_VISIBILITY_PRESET hidden
                                              ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/ptoc)
endforeach()

set(share ${PROJECT_BINARY_DIR}/share/ptoc)
file(GLOB_RECURSE headers CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} include/* kernel/*)
foreach(header ${headers})
  configure_file(${header} ${share}/${header} COPYONLY)
endforeach()
foreach(header dtype.h isa.h instructions.def)
  configure_file(${PROJECT_SOURCE_DIR}/include/ptoc/${header} ${share}/include/ptoc/${header} COPYONLY)
endforeach()

foreach(header interface.h intrinsics.def formats.def)
  configure_file(../sim/cce/${header} ${share}/include/runtime/sim/cce/${header} COPYONLY)
endforeach()

# Kernels include parts of pto-isa and of CANN by many names. Here each is the whole.
set(common buffer_limits.hpp constants.hpp debug.h event.hpp fifo.hpp fixpipe.hpp memory.hpp pto_instr.hpp pto_tile.hpp
           type.hpp utils.hpp)
list(TRANSFORM common PREPEND common/)
foreach(name MGather MScatter SyncAll TAssign TLoad TMov TPop TPush TSort32 TStore TSync)
  list(APPEND common npu/a2a3/${name}.hpp npu/a5/${name}.hpp)
endforeach()
foreach(name ${common})
  file(CONFIGURE OUTPUT ${share}/include/pto/${name} CONTENT "#include <pto/pto-inst.hpp>\n")
endforeach()
foreach(name acl/acl_base.h acl/acl_rt.h rt_ffts.h runtime/rt.h runtime/rt_ffts.h runtime/runtime/rt.h
             runtime/runtime/rt_ffts.h)
  file(CONFIGURE OUTPUT ${share}/include/${name} CONTENT "#include <acl/acl.h>\n")
endforeach()

install(TARGETS ptoc_pto ptoc_host_acl ptoc_timed_launch ARCHIVE DESTINATION lib/ptoc)
