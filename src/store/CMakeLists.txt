airlock_library(store
  SOURCES catalog.cpp database.cpp layout.cpp manifest.cpp migrations.cpp snapshot_archive.cpp storage.cpp vault.cpp
  LINKS disk policy sqlite3 sodium)
