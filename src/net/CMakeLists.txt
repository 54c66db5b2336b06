airlock_library(net LINKS base ssl crypto)
# Each alone, so that a program which has no use for TLS does not link it.
set_source_files_properties(maybe_tls_stream.cpp tls.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
