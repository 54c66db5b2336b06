// The console's own files. They hold no data, so anyone may fetch them: the page gets all that it shows from
// the REST API.
#pragma once

#include "server/http/exchange.h"

namespace airlock::server {

inline constexpr std::string_view kConsolePath = "/console/";

class ConsolePages {
 public:
  // Reads the whole folder, so that an upgrade cannot give this daemon a newer one's console. Blocks.
  explicit ConsolePages(const Path& folder);

  static bool is_asked_for(const http::Head& request);
  Task<> serve(Exchange& exchange) const;

 private:
  struct File {
    std::string content_type;
    std::string bytes;
    std::string etag;
  };
  std::map<std::string, File, std::less<>> files_;
};

}  // namespace airlock::server
