airlock_library(wire SOURCES channel.cpp frame.cpp LINKS policy)
