airlock_library(client SOURCES client.cpp response.cpp LINKS base)
