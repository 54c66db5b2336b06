airlock_library(shim LINKS audit disk wire jail cares)
airlock_program(airlock-shim SOURCES main.cpp LINKS shim)
