pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
find_package(ZLIB REQUIRED)
ptoc_library(ptoc_backend LINK ptoc_ir PkgConfig::JANSSON ZLIB::ZLIB ${CMAKE_DL_LIBS})

# Only LLVM's headers are used here: llvm/api.c loads the library when it is needed.
find_program(PTOC_LLVM_CONFIG NAMES llvm-config-19 llvm-config llvm-config-20 llvm-config-18 llvm-config-17
             llvm-config-16 REQUIRED)
foreach(query version includedir libfiles)
  execute_process(COMMAND ${PTOC_LLVM_CONFIG} --link-shared --${query} OUTPUT_VARIABLE llvm_${query}
                  OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
endforeach()
if(llvm_version VERSION_LESS 16)
  message(FATAL_ERROR "ptoc needs LLVM 16 or newer, but ${PTOC_LLVM_CONFIG} is ${llvm_version}")
endif()
file(REAL_PATH ${llvm_libfiles} llvm_library)
target_include_directories(ptoc_backend.llvm SYSTEM PRIVATE ${llvm_includedir})
target_compile_definitions(ptoc_backend.llvm PRIVATE PTOC_LLVM_LIBRARY="${llvm_library}"
                           PTOC_C_COMPILER="${CMAKE_C_COMPILER}")

# Each kernel.so for the simulator is linked from these.
add_dependencies(ptoc_backend ptoc_kernel ptoc_pto ptoc_host_acl ptoc_sim)

foreach(description bisheng.xsd full.xml minimal.xml)
  configure_file(toolchain/bisheng/${description} ${PROJECT_BINARY_DIR}/share/ptoc/bisheng/${description} COPYONLY)
endforeach()
