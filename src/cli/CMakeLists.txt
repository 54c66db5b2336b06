airlock_library(cli
  SOURCES attach.cpp audit.cpp commands.cpp connect.cpp copy.cpp environment.cpp git.cpp host.cpp ignore_file.cpp
          lease.cpp lifecycle.cpp output.cpp policy.cpp port.cpp relay.cpp repository.cpp sandboxes.cpp secrets.cpp
          snapshots.cpp storage.cpp templates.cpp terminal.cpp traits.cpp
          mcp/command_tools.cpp mcp/file_tools.cpp mcp/holdings.cpp mcp/server.cpp mcp/tools.cpp
  LINKS client daemon)
airlock_embed(cli mcp/tools.json)
airlock_program(airlock SOURCES arguments.cpp main.cpp LINKS cli)
