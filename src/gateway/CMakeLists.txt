airlock_library(gateway LINKS wire jail brotlidec ldns nghttp2 z zstd)
airlock_program(airlock-gateway SOURCES main.cpp LINKS gateway)
