airlock_library(jail
  SOURCES cgroup.cpp jail.cpp network_namespace.cpp packet_rules.cpp seccomp.cpp start_watchdog.cpp write_gate.cpp
  LINKS base nftables seccomp)
