airlock_library(cli
  SOURCES attach.cpp audit.cpp commands.cpp connect.cpp copy.cpp git.cpp host.cpp ignore_file.cpp lifecycle.cpp output.cpp policy.cpp
          port.cpp relay.cpp repository.cpp sandboxes.cpp secrets.cpp snapshots.cpp storage.cpp templates.cpp terminal.cpp traits.cpp
  LINKS client daemon)
airlock_program(airlock SOURCES arguments.cpp main.cpp LINKS cli)
