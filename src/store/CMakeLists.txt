airlock_library(store LINKS disk model pq sqlite3 sodium zstd)
