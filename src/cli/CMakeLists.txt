airlock_library(cli
  SOURCES attach.cpp commands.cpp connect.cpp copy.cpp host.cpp output.cpp relay.cpp sandboxes.cpp secrets.cpp terminal.cpp
  LINKS client daemon)
airlock_program(airlock SOURCES arguments.cpp main.cpp LINKS cli)
