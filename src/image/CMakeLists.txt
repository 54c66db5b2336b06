airlock_library(image SOURCES base_template.cpp debian.cpp LINKS sandbox)
