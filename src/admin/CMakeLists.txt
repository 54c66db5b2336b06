airlock_library(admin LINKS server)
