airlock_library(jail SOURCES jail.cpp network_namespace.cpp packet_rules.cpp seccomp.cpp LINKS base nftables seccomp)
