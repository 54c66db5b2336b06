airlock_library(store SOURCES catalog.cpp database.cpp layout.cpp migrations.cpp vault.cpp LINKS policy sqlite3 sodium)
