airlock_library(disk SOURCES pool_keeper.cpp space.cpp write_budget.cpp LINKS base)
