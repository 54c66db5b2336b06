airlock_library(shim LINKS audit disk jail outbound)
airlock_program(airlock-shim SOURCES main.cpp LINKS shim)
