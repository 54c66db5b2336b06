airlock_library(disk LINKS base)
