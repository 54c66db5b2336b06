airlock_library(policy LINKS net idn2 z)
