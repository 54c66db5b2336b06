airlock_library(base LINKS boost_json crypto)
target_precompile_headers(base PRIVATE
  <algorithm> <chrono> <deque> <filesystem> <functional> <list> <map> <memory> <optional> <span> <string> <vector>
  <boost/asio/awaitable.hpp> <boost/describe.hpp> <boost/json/value.hpp> <boost/mp11.hpp> <fmt/core.h>)
