airlock_library(cli
  SOURCES attach.cpp audit.cpp commands.cpp connect.cpp copy.cpp git.cpp host.cpp lifecycle.cpp output.cpp policy.cpp
          port.cpp relay.cpp repository.cpp sandboxes.cpp secrets.cpp snapshots.cpp terminal.cpp traits.cpp
  LINKS client daemon)
airlock_program(airlock SOURCES arguments.cpp main.cpp LINKS cli)
