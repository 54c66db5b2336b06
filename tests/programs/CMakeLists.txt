# Programs that the end-to-end tests run, for what the CLI and the API cannot reach.
airlock_program(jail-probe SOURCES jail_probe.cpp LINKS wire jail)
airlock_program(capture-sequence SOURCES capture_sequence.cpp LINKS service)
add_custom_target(test-programs DEPENDS airlock-with-fake-guests jail-probe capture-sequence)

if(AIRLOCK_SANITIZE)
  foreach(program airlock airlock-with-fake-guests airlock-shim airlock-gateway)
    target_sources(${program} PRIVATE sanitizer_options.cpp)
  endforeach()
  target_compile_definitions(airlock-gateway PRIVATE AIRLOCK_IS_GATEWAY)
endif()
