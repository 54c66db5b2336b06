airlock_library(client SOURCES client.cpp connection.cpp response.cpp LINKS base)
