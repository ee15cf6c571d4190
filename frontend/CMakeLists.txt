find_package(BISON 3.6 REQUIRED)
find_package(FLEX 2.6 REQUIRED)
bison_target(grammar grammar.y ${CMAKE_CURRENT_BINARY_DIR}/grammar.c DEFINES_FILE ${CMAKE_CURRENT_BINARY_DIR}/grammar.h)
flex_target(scanner scanner.l ${CMAKE_CURRENT_BINARY_DIR}/scanner.c)
add_flex_bison_dependency(scanner grammar)
set_source_files_properties(${BISON_grammar_OUTPUT_SOURCE} PROPERTIES COMPILE_OPTIONS -Wno-unused-but-set-variable)

# The prelude is built into the compiler as an array of bytes.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS prelude.pto)
file(READ prelude.pto prelude HEX)
string(REGEX REPLACE "(..)" "0x\\1," prelude "${prelude}")
file(CONFIGURE OUTPUT prelude_text.c CONTENT "const char pto_prelude_text[] = {${prelude}0};\n")

file(GLOB sources CONFIGURE_DEPENDS *.c writer/*.c)
add_library(ptoc_frontend STATIC ${sources} ${BISON_grammar_OUTPUTS} ${FLEX_scanner_OUTPUTS}
                                 ${CMAKE_CURRENT_BINARY_DIR}/prelude_text.c)
target_include_directories(ptoc_frontend PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(ptoc_frontend PUBLIC ptoc_ir)
