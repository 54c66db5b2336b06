airlock_library(gateway
  SOURCES aws_signature.cpp body_filter.cpp byte_range.cpp certificates.cpp cookies.cpp decoder.cpp dns_message.cpp dns_server.cpp
          exchange.cpp flow.cpp frame_header.cpp gateway.cpp http1_leg.cpp http2_leg.cpp http2_session.cpp keyring.cpp
          origins.cpp provider_guard.cpp provider_request.cpp recording.cpp reply_filter.cpp scrubber.cpp
          sealed_value.cpp secret_use.cpp session.cpp token_fields.cpp tunnel.cpp uplink.cpp wrapped_lines.cpp
          yaml_scalars.cpp
  LINKS wire jail brotlidec ldns nghttp2 z zstd)
airlock_program(airlock-gateway SOURCES main.cpp LINKS gateway)
