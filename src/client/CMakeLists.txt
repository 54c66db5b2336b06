airlock_library(client LINKS archives net)
