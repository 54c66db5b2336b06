airlock_library(daemon
  SOURCES doctor.cpp exchange.cpp keys.cpp port_proxy.cpp preview.cpp proxy_settings.cpp router.cpp serve.cpp server.cpp setup.cpp
          v1/approvals.cpp v1/audit.cpp v1/commands.cpp v1/files.cpp v1/host.cpp v1/lifecycle.cpp v1/policies.cpp
          v1/ports.cpp v1/routes.cpp v1/sandboxes.cpp v1/secrets.cpp v1/snapshots.cpp v1/templates.cpp
          e2b/adapter.cpp e2b/builds.cpp e2b/envd.cpp e2b/files.cpp e2b/filesystem.cpp e2b/lifecycle.cpp e2b/network.cpp
          e2b/processes.cpp e2b/recipe.cpp e2b/request_bodies.cpp e2b/sandboxes.cpp e2b/secrets.cpp e2b/snapshots.cpp
          e2b/templates.cpp
  LINKS sandbox image spdlog z)
airlock_embed(daemon v1/openapi.json)
target_compile_definitions(daemon PRIVATE SPDLOG_COMPILED_LIB SPDLOG_SHARED_LIB SPDLOG_FMT_EXTERNAL)
