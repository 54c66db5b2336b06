airlock_library(jail SOURCES cgroup.cpp jail.cpp network_namespace.cpp packet_rules.cpp seccomp.cpp LINKS base nftables seccomp)
