# Programs that the end-to-end tests run, for what the CLI and the API cannot reach.
airlock_program(jail-probe SOURCES jail_probe.cpp LINKS wire jail)
airlock_program(capture-sequence SOURCES capture_sequence.cpp LINKS sandbox)
add_custom_target(test-programs DEPENDS jail-probe capture-sequence)
