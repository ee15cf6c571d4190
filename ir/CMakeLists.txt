find_package(LibXml2 REQUIRED)
ptoc_library(ptoc_ir LINK m LibXml2::LibXml2)

include(target/chips/embed.cmake)
target_include_directories(ptoc_ir.target PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
