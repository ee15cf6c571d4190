pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
find_package(ZLIB REQUIRED)
find_package(Threads REQUIRED)
ptoc_library(ptoc_backend LINK ptoc_ir PkgConfig::JANSSON ZLIB::ZLIB Threads::Threads ${CMAKE_DL_LIBS})

# Only LLVM's headers are used here: llvm/api.c loads the library when it is needed.
if(PTOC_BUNDLE)
  set(llvm_library "$ORIGIN/../lib/ptoc/libptoc_llvm.so")
  target_compile_definitions(ptoc_backend.llvm PRIVATE PTOC_BUNDLED_LINKER="lib/ptoc/ld.lld")
else()
  file(REAL_PATH ${llvm_libfiles} llvm_library)
endif()
target_include_directories(ptoc_backend.llvm SYSTEM PRIVATE ${llvm_includedir})
target_compile_definitions(ptoc_backend.llvm PRIVATE PTOC_LLVM_LIBRARY="${llvm_library}")

# Each kernel.so for the simulator is linked from these.
add_dependencies(ptoc_backend ptoc_runtime ptoc_pto ptoc_host_acl ptoc_sim)

foreach(description bisheng.xsd full.xml minimal.xml)
  configure_file(toolchain/bisheng/${description} ${PROJECT_BINARY_DIR}/share/ptoc/bisheng/${description} COPYONLY)
endforeach()
