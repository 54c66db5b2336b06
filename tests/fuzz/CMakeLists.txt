# One program has every target, and AIRLOCK_FUZZ picks one. It links only in the sanitize and fuzz presets.
airlock_program(fuzz SOURCES agent.cpp http.cpp images.cpp main.cpp protocols.cpp replies.cpp
  LINKS gateway imager service)
target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
