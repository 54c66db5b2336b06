airlock_library(daemon
  SOURCES call_record.cpp clients.cpp doctor.cpp errors.cpp exchange.cpp host_advice.cpp keys.cpp log.cpp metrics.cpp port_proxy.cpp preview.cpp
          proxy_settings.cpp router.cpp serve.cpp server.cpp settings.cpp setup.cpp tls_identity.cpp
          v1/approvals.cpp v1/audit.cpp v1/commands.cpp v1/events.cpp v1/files.cpp v1/host.cpp v1/keys.cpp v1/leases.cpp v1/lifecycle.cpp
          v1/policies.cpp v1/ports.cpp v1/projects.cpp v1/routes.cpp v1/sandboxes.cpp v1/secrets.cpp v1/snapshots.cpp
          v1/stats.cpp v1/storage.cpp v1/templates.cpp
          e2b/adapter.cpp e2b/builds.cpp e2b/envd.cpp e2b/files.cpp e2b/filesystem.cpp e2b/lifecycle.cpp e2b/logs.cpp e2b/network.cpp e2b/newer_fields.cpp
         
          e2b/processes.cpp e2b/recipe.cpp e2b/request_bodies.cpp e2b/sandboxes.cpp e2b/secrets.cpp e2b/settings.cpp
          e2b/snapshots.cpp e2b/template_info.cpp
          e2b/template_names.cpp e2b/templates.cpp
  LINKS sandbox image prometheus-cpp-core spdlog z)
airlock_embed(daemon v1/openapi.json)
target_compile_definitions(daemon PRIVATE SPDLOG_COMPILED_LIB SPDLOG_SHARED_LIB SPDLOG_FMT_EXTERNAL)
