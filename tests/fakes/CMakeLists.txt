# Fake guests, and a daemon that has them. Neither is ever installed.
airlock_library(fakes LINKS node)
target_include_directories(fakes PUBLIC ..)
airlock_program(airlock-with-fake-guests SOURCES main.cpp LINKS admin fakes)
