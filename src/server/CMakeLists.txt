airlock_library(server LINKS service prometheus-cpp-core spdlog z)
airlock_embed(server ../api/openapi.json)
target_compile_definitions(server PRIVATE SPDLOG_COMPILED_LIB SPDLOG_SHARED_LIB SPDLOG_FMT_EXTERNAL)
