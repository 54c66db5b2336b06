airlock_library(audit SOURCES journal.cpp log.cpp reader.cpp repeats.cpp LINKS wire zstd)
