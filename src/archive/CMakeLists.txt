# The target cannot have the name of libarchive, which it links.
airlock_library(archives LINKS base archive)
# Alone, so that a program which has no use for decompression does not link it.
set_source_files_properties(tar_decompress.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
