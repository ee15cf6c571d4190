cmake_minimum_required(VERSION 3.20)
project(ptoc VERSION 0.1.0 LANGUAGES C CXX)

set(CMAKE_C_STANDARD 17)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# With no build type: optimised, and with the assertions left in.
if(NOT CMAKE_BUILD_TYPE)
  add_compile_options(-O2 -g1)
endif()
option(PTOC_WERROR "Treat warnings as errors" ON)
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers $<$<BOOL:${PTOC_WERROR}>:-Werror>
                    "$<$<COMPILE_LANGUAGE:C>:-Wstrict-prototypes;-Wmissing-prototypes>")
add_compile_definitions(_GNU_SOURCE)
include_directories(include ${PROJECT_SOURCE_DIR})

find_package(PkgConfig REQUIRED)

foreach(folder runtime ir frontend passes backend tools test)
  add_subdirectory(${folder})
endforeach()
