airlock_library(cli
  SOURCES approvals.cpp attach.cpp audit.cpp command_stream.cpp commands.cpp connect.cpp copy.cpp environment.cpp git.cpp heartbeat.cpp
          host.cpp lease.cpp lfs.cpp lifecycle.cpp monitoring.cpp output.cpp policy.cpp port.cpp projects.cpp
          pull.cpp reconnect.cpp relay.cpp repository.cpp repository_scripts.cpp sandbox_plan.cpp sandboxes.cpp
          secrets.cpp snapshots.cpp storage.cpp templates.cpp terminal.cpp traits.cpp transfer.cpp work_history.cpp
          mcp/command_tools.cpp mcp/file_tools.cpp mcp/session_resources.cpp mcp/server.cpp mcp/tools.cpp
  LINKS client daemon)
airlock_embed(cli mcp/tools.json)
airlock_program(airlock
  SOURCES arguments/clients.cpp arguments/command_line.cpp arguments/host.cpp arguments/options.cpp
          arguments/policies.cpp arguments/reference.cpp arguments/sandboxes.cpp arguments/spelling.cpp
          arguments/templates.cpp main.cpp
  LINKS cli)
airlock_embed(airlock arguments/airlock.1.in)
set_target_properties(airlock PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
