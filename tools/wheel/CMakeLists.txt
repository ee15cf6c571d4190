# What the wheel carries beside ptoc, linked from ready-built static libraries. tools/wheel/build runs this.
cmake_minimum_required(VERSION 3.20)
project(ptoc_bundle LANGUAGES C CXX)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_INSTALL_RPATH "$ORIGIN")

# The parts of LLVM that ptoc calls, for this processor alone, and lld. One library holds both, as they share most.
add_library(ptoc_llvm SHARED llvm.c lld.cpp old_glibc.c)
target_include_directories(ptoc_llvm PRIVATE ../.. ../../include ${LLVM}/include)
target_compile_options(ptoc_llvm PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-fno-rtti>)
file(GLOB archives ${LLVM}/lib/libLLVM*.a ${LLVM}/lib/liblldELF.a ${LLVM}/lib/liblldCommon.a)
target_link_libraries(ptoc_llvm PRIVATE -Wl,--start-group ${archives} -Wl,--end-group
                      ${CMAKE_FIND_ROOT_PATH}/usr/lib/libz.a ${CMAKE_FIND_ROOT_PATH}/usr/lib/libzstd.a dl rt)
target_link_options(ptoc_llvm PRIVATE LINKER:--gc-sections,-Bsymbolic,--version-script=${PROJECT_SOURCE_DIR}/llvm.map)

file(STRINGS ${LLVM}/include/llvm/Config/llvm-config.h native REGEX "^#define LLVM_NATIVE_ARCH ")
file(STRINGS ${LLVM}/include/llvm/Config/Targets.def others REGEX "^LLVM_TARGET")
string(REGEX REPLACE ".* " "" native "${native}")
list(TRANSFORM others REPLACE "LLVM_TARGET\\((.*)\\)" "\\1")
list(REMOVE_ITEM others ${native})
foreach(target ${others})
  foreach(part TargetInfo Target TargetMC AsmPrinter AsmParser)
    target_link_options(ptoc_llvm PRIVATE LINKER:--defsym=LLVMInitialize${target}${part}=ptoc_do_nothing)
  endforeach()
endforeach()
target_link_options(ptoc_llvm PRIVATE LINKER:--defsym=_Z18getPollyPluginInfov=ptoc_left_out)

add_executable(ld.lld linker.c)
target_link_libraries(ld.lld PRIVATE ptoc_llvm)

# The routines of OpenBLAS that the reference calls. The rest would need Fortran's runtime.
file(CONFIGURE OUTPUT blas.c CONTENT "")
add_library(ptoc_blas SHARED ${PROJECT_BINARY_DIR}/blas.c)
target_link_libraries(ptoc_blas PRIVATE ${OPENBLAS}/lib/libopenblas.a m)
target_link_options(ptoc_blas PRIVATE LINKER:-Bsymbolic,--undefined=cblas_dgemm,--undefined=cblas_dtrsm)

install(TARGETS ptoc_llvm ld.lld ptoc_blas DESTINATION lib/ptoc)
file(REAL_PATH ${LLVM}/include/llvm-c headers)
install(DIRECTORY ${headers} DESTINATION include)
install(DIRECTORY ${LLVM}/include/llvm/Config DESTINATION include/llvm)
