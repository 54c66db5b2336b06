cmake_minimum_required(VERSION 3.25)
project(airlock VERSION 0.2.0 LANGUAGES CXX)

if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  message(FATAL_ERROR "GCC 12 destroys temporaries in a co_await expression wrongly. "
                      "Build with Clang: cmake --preset default")
endif()

set(AIRLOCK_SANITIZE "" CACHE STRING "The sanitizers to build with, as -fsanitize= takes them; for tests only")

include(cmake/Targets.cmake)

foreach(folder base net archive disk policy model api wire audit outbound jail guest gateway shim imager store node service
               server admin client cli)
  add_subdirectory(src/${folder})
endforeach()
include(cmake/Console.cmake)
include(cmake/Install.cmake)
add_subdirectory(tests/fakes EXCLUDE_FROM_ALL)
add_subdirectory(tests/fuzz EXCLUDE_FROM_ALL)
add_subdirectory(tests/programs EXCLUDE_FROM_ALL)
add_subdirectory(tests/unit EXCLUDE_FROM_ALL)
foreach(target disk model api audit outbound jail shim store node service server admin client cli airlock fakes unit-tests)
  if(TARGET ${target})
    airlock_inline_less(${target})
  endif()
endforeach()
