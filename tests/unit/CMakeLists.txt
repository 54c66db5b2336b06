find_package(GTest CONFIG)
if(NOT TARGET GTest::gmock_main)
  return()
endif()

airlock_find_sources(sources)
# These are compiled alone, since the rest of their folders is slow to build.
foreach(file admin/host_advice cli/agents/user_files cli/git/git cli/session/redraw cli/session/variables
    server/e2b/network server/e2b/request_bodies server/e2b/templates/recipe)
  list(APPEND sources ${PROJECT_SOURCE_DIR}/src/${file}.cpp)
endforeach()
airlock_program(unit-tests SOURCES ${sources}
  LINKS fakes gateway guest imager service GTest::gmock_main brotlienc rapidcheck)
target_include_directories(unit-tests PRIVATE .)
# Most of the time goes on the headers of the test libraries.
set_target_properties(unit-tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 16)
