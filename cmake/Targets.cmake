# Compiler settings, and the two kinds of target that every folder is made of.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

find_package(Boost 1.81 REQUIRED CONFIG)
find_program(CCACHE ccache)
if(CCACHE)
  # Without this sloppiness ccache passes over every file that uses a precompiled header.
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env CCACHE_SLOPPINESS=pch_defines,time_macros ${CCACHE})
endif()

include_directories(${PROJECT_SOURCE_DIR}/src)
add_compile_definitions(
  _GLIBCXX_ASSERTIONS
  BOOST_ASIO_SEPARATE_COMPILATION
  BOOST_ASIO_NO_DEPRECATED
  BOOST_DISABLE_ASSERTS # Beast asserts on a last chunk that arrives in pieces, which a peer can arrange.
  AIRLOCK_VERSION="${PROJECT_VERSION}")
add_compile_options(
  -Wall -Wextra -Wshadow -Werror -Wno-missing-field-initializers
  -fPIE -fstack-protector-strong -fstack-clash-protection -ffunction-sections -fdata-sections
  "$<$<CXX_COMPILER_ID:Clang>:SHELL:-Xclang -fno-pch-timestamp>")
add_link_options(LINKER:--as-needed,--gc-sections,-z,relro,-z,now)
if(AIRLOCK_SANITIZE)
  add_compile_options(-fsanitize=${AIRLOCK_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${AIRLOCK_SANITIZE})
  add_compile_definitions(AIRLOCK_SANITIZER_REPORTS="${PROJECT_BINARY_DIR}/reports")
endif()

# The sources of a target are all those in its folder and below, but for main.cpp.
function(airlock_find_sources variable)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
  list(REMOVE_ITEM sources main.cpp ${ARGN})
  set(${variable} ${sources} PARENT_SCOPE)
endfunction()

# For code that mostly waits, and for tests. With less inlining it builds in two thirds of the time, and is smaller.
function(airlock_inline_less target)
  target_compile_options(${target} PRIVATE
    "$<$<CXX_COMPILER_ID:Clang>:SHELL:-mllvm -inline-threshold=15 -mllvm -inlinehint-threshold=15>")
endfunction()

# System libraries are named bare (-lname), so that the guest's static link finds their archives.
function(airlock_library name)
  cmake_parse_arguments(ARG "" "" "EXCEPT;LINKS" ${ARGN})
  airlock_find_sources(sources ${ARG_EXCEPT})
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} PUBLIC ${ARG_LINKS})
  # Most of the time goes on library headers and their templates, which a batch of files needs only once.
  if(NOT CMAKE_UNITY_BUILD)
    set_target_properties(${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 16)
  endif()
  if(NOT name STREQUAL "base")
    target_precompile_headers(${name} REUSE_FROM base)
  endif()
endfunction()

function(airlock_program name)
  cmake_parse_arguments(ARG "STATIC" "" "SOURCES;LINKS" ${ARGN})
  add_executable(${name} ${ARG_SOURCES})
  target_precompile_headers(${name} REUSE_FROM base)
  target_link_libraries(${name} PRIVATE ${ARG_LINKS})
  if(ARG_STATIC)
    target_link_options(${name} PRIVATE -static -s)
  else()
    target_link_libraries(${name} PRIVATE fmt)
  endif()
endfunction()

# Lets the target's sources include NAME.inc, which is the text of the file NAME as a string literal.
function(airlock_embed target file)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  file(READ ${file} TEXT)
  cmake_path(GET file FILENAME name)
  file(CONFIGURE OUTPUT ${name}.inc CONTENT "R\"embedded(@TEXT@)embedded\"" @ONLY)
  target_include_directories(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
endfunction()
