find_package(Python3 REQUIRED COMPONENTS Interpreter)
find_program(PTOC_FILECHECK FileCheck REQUIRED HINTS ${LLVM_TOOLS_BINARY_DIR} /usr/lib/llvm-19/bin /usr/lib/llvm-18/bin
             /usr/lib/llvm-17/bin /usr/lib/llvm-16/bin)
get_filename_component(PTOC_LLVM_TOOLS ${PTOC_FILECHECK} DIRECTORY)
configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)

file(GLOB_RECURSE lists CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CMakeLists.txt)
list(FILTER lists EXCLUDE REGEX "^CMakeLists.txt$|/Inputs/")
foreach(list ${lists})
  get_filename_component(folder ${list} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
