airlock_library(store LINKS disk model sqlite3 sodium)
