airlock_library(gateway
  SOURCES certificates.cpp dns_message.cpp dns_server.cpp gateway.cpp peer.cpp session.cpp uplink.cpp
  LINKS wire jail ssl ldns)
airlock_program(airlock-gateway SOURCES main.cpp LINKS gateway)
