airlock_library(client LINKS api archives net)
