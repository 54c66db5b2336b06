airlock_library(guest
  SOURCES account.cpp agent.cpp boot.cpp build_layers.cpp cgroups.cpp changes.cpp command.cpp commands.cpp connections.cpp entries.cpp
          environment.cpp file_worker.cpp free_space.cpp identity.cpp modules.cpp named_readers.cpp network.cpp output_log.cpp ports.cpp
          repository_arrival.cpp system_files.cpp system_setup.cpp trust.cpp usage.cpp watches.cpp
  LINKS wire)
if(NOT AIRLOCK_SANITIZE)
  airlock_program(airlock-guest STATIC SOURCES main.cpp static_fmt.cpp LINKS guest)
  set_source_files_properties(static_fmt.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON SKIP_UNITY_BUILD_INCLUSION ON)
endif()
