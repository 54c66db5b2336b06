airlock_library(shim
  SOURCES audit_spool.cpp damage_watch.cpp dialer.cpp disk_guard.cpp gateway_process.cpp guest_agent.cpp network.cpp proxy.cpp
          questions.cpp resolver.cpp shim.cpp space_reclaimer.cpp spool.cpp tool.cpp usage.cpp
  LINKS audit disk wire jail cares)
airlock_program(airlock-shim SOURCES main.cpp LINKS shim)
