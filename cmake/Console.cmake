# The web console. The daemon serves it from the folder beside its own program.

file(GLOB_RECURSE console_sources CONFIGURE_DEPENDS console/src/* console/public/*)
set(console_folder ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/console)
add_custom_command(OUTPUT ${console_folder}/console.js
  COMMAND ${PROJECT_SOURCE_DIR}/scripts/build-console ${console_folder}
  DEPENDS ${console_sources} console/build.js console/package-lock.json
  COMMENT "Bundling the console")
add_custom_target(console ALL DEPENDS ${console_folder}/console.js)
