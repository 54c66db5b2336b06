airlock_library(node LINKS store wire archive)
