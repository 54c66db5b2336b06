airlock_library(image SOURCES base_template.cpp debian.cpp firecracker_release.cpp LINKS sandbox)
