airlock_library(imager
  SOURCES archive_reader.cpp container_image.cpp copy.cpp erofs_reader.cpp erofs_writer.cpp layer.cpp tree.cpp workspace.cpp
  LINKS wire)
airlock_program(airlock-imager SOURCES main.cpp LINKS imager)
