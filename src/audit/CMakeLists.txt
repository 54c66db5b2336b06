airlock_library(audit LINKS wire zstd)
