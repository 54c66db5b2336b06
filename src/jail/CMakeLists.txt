airlock_library(jail LINKS base nftables seccomp)
