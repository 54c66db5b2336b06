airlock_library(gateway
  SOURCES certificates.cpp dns_message.cpp dns_server.cpp exchange.cpp flow.cpp gateway.cpp http1_leg.cpp http2_leg.cpp
          http2_session.cpp origins.cpp recording.cpp reply_filter.cpp scrubber.cpp session.cpp tunnel.cpp uplink.cpp
  LINKS wire jail ldns nghttp2 z)
airlock_program(airlock-gateway SOURCES main.cpp LINKS gateway)
