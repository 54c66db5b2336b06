airlock_library(imager LINKS archives wire)
airlock_program(airlock-imager SOURCES main.cpp LINKS imager)
