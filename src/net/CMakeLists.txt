airlock_library(net LINKS base boost_url curl ssl crypto)
# Each alone, so that a program does not link the libraries that it has no use for.
set_source_files_properties(curl.cpp maybe_tls_stream.cpp tls.cpp url.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
