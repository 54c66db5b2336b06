# These are one translation unit of the program, since most of their time goes on the parser's header.
file(GLOB arguments CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} arguments/*.cpp)
airlock_library(cli EXCEPT ${arguments} LINKS admin client ssh)
airlock_embed(cli mcp/tools.json)
airlock_program(airlock SOURCES ${arguments} main.cpp LINKS cli)
airlock_embed(airlock arguments/airlock.1.in)
set_target_properties(airlock PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
