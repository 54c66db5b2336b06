# The OpenAPI document is compiled in, as a string literal.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS v1/openapi.json)
file(READ v1/openapi.json OPENAPI)
file(CONFIGURE OUTPUT openapi.inc CONTENT "R\"json(@OPENAPI@)json\"" @ONLY)

airlock_library(daemon
  SOURCES doctor.cpp exchange.cpp keys.cpp preview.cpp proxy_settings.cpp router.cpp serve.cpp server.cpp setup.cpp
          v1/approvals.cpp v1/audit.cpp v1/commands.cpp v1/files.cpp v1/host.cpp v1/lifecycle.cpp v1/policies.cpp
          v1/ports.cpp v1/routes.cpp v1/sandboxes.cpp v1/secrets.cpp v1/snapshots.cpp v1/templates.cpp
  LINKS sandbox image spdlog)
target_include_directories(daemon PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(daemon PRIVATE SPDLOG_COMPILED_LIB SPDLOG_SHARED_LIB SPDLOG_FMT_EXTERNAL)
