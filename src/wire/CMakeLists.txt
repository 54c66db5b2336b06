airlock_library(wire LINKS model)
