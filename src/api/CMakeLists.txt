airlock_library(api LINKS model)
