airlock_library(outbound LINKS wire cares)
# Alone, so that the shim does not link TLS.
set_source_files_properties(http_client.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
