airlock_library(service LINKS audit node)
