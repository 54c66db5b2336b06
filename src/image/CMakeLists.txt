airlock_library(image
  SOURCES base_template.cpp build.cpp build_cache.cpp build_guest.cpp debian.cpp debian_source.cpp mmdebstrap.cpp
          dockerfile.cpp dockerfile_lines.cpp download.cpp
          firecracker_release.cpp images.cpp import.cpp jailed.cpp scope.cpp skopeo.cpp source.cpp usage.cpp words.cpp
  LINKS sandbox)
