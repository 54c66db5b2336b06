airlock_library(model LINKS policy)
