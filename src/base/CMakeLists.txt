airlock_library(base
  SOURCES accounts.cpp asio_library.cpp async.cpp cgroup_files.cpp clock.cpp digest.cpp error.cpp extents.cpp fd.cpp files.cpp
          file_mode.cpp home.cpp ignore_file.cpp
          http_connection.cpp http_message.cpp http_parser.cpp interface.cpp json.cpp maybe_tls_stream.cpp process.cpp random.cpp sockets.cpp
          sparse_reader.cpp stream.cpp swap.cpp tar_decompress.cpp tar_pack.cpp tar_unpack.cpp tar_writer.cpp text.cpp tls.cpp units.cpp
          version.cpp x509.cpp
  LINKS boost_json archive ssl crypto)
# Each alone, so that a program which has no use for TLS or decompression does not link those.
set_source_files_properties(maybe_tls_stream.cpp tar_decompress.cpp tls.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_precompile_headers(base PRIVATE
  <algorithm> <chrono> <deque> <filesystem> <functional> <list> <map> <memory> <optional> <span> <string> <vector>
  <boost/asio/awaitable.hpp> <boost/describe.hpp> <boost/json/value.hpp> <boost/mp11.hpp> <fmt/core.h>)
