find_package(BISON 3.6 REQUIRED)
find_package(FLEX 2.6 REQUIRED)
bison_target(grammar pto/grammar.y ${CMAKE_CURRENT_BINARY_DIR}/grammar.c DEFINES_FILE ${CMAKE_CURRENT_BINARY_DIR}/grammar.h)
flex_target(scanner pto/scanner.l ${CMAKE_CURRENT_BINARY_DIR}/scanner.c)
add_flex_bison_dependency(scanner grammar)
set_source_files_properties(${BISON_grammar_OUTPUT_SOURCE} PROPERTIES COMPILE_OPTIONS -Wno-unused-but-set-variable)

# The prelude is built into the compiler as an array of bytes.
file(GLOB parts CONFIGURE_DEPENDS pto/prelude/*.pto)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${parts})
set(prelude "")
foreach(part ${parts})
  file(READ ${part} bytes HEX)
  string(APPEND prelude ${bytes})
endforeach()
string(REGEX REPLACE "(..)" "0x\\1," prelude "${prelude}")
file(CONFIGURE OUTPUT prelude_text.c CONTENT "const char pto_prelude_text[] = {${prelude}0};\n")

pkg_check_modules(PROTOBUF_C REQUIRED IMPORTED_TARGET libprotobuf-c)
find_program(PTOC_PROTOC_C protoc-c REQUIRED)
add_custom_command(OUTPUT model.pb-c.c model.pb-c.h DEPENDS onnx/model.proto
                   COMMAND ${PTOC_PROTOC_C} --c_out=. -I ${CMAKE_CURRENT_SOURCE_DIR}/onnx model.proto)

# The functions that the ONNX importer copies into its programs.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS onnx/functions.pto)
file(READ onnx/functions.pto functions HEX)
string(REGEX REPLACE "(..)" "0x\\1," functions "${functions}")
file(CONFIGURE OUTPUT functions_text.c CONTENT "const char onnx_functions_text[] = {${functions}0};\n")

# `ptoc model.py` runs the Python package from beside the compiler.
file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} python/ptoc/*.py python/ptoc/py.typed
     python/ptoc/library/*.pto)
foreach(module ${modules})
  configure_file(${module} ${PROJECT_BINARY_DIR}/share/ptoc/${module} COPYONLY)
endforeach()

include_directories(SYSTEM ${CMAKE_CURRENT_BINARY_DIR})
ptoc_library(ptoc_frontend LINK ptoc_ir PkgConfig::PROTOBUF_C)
target_sources(ptoc_frontend.pto PRIVATE ${BISON_grammar_OUTPUTS} ${FLEX_scanner_OUTPUTS}
                                         ${CMAKE_CURRENT_BINARY_DIR}/prelude_text.c)
target_sources(ptoc_frontend.onnx PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/model.pb-c.c
                                          ${CMAKE_CURRENT_BINARY_DIR}/functions_text.c)
