airlock_library(shim
  SOURCES dialer.cpp gateway_process.cpp network.cpp proxy.cpp questions.cpp resolver.cpp shim.cpp spool.cpp tool.cpp usage.cpp
  LINKS wire jail cares)
airlock_program(airlock-shim SOURCES main.cpp LINKS shim)
