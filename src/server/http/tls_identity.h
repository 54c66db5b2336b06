// The certificate that the TCP listener presents.
#pragma once

#include "base/async/task.h"
#include "base/os/fd.h"
#include "net/tls.h"

namespace airlock::server {

class TlsIdentity {
 public:
  // Blocks. Throws invalid_request unless the files hold a certificate and its key.
  TlsIdentity(Path certificate, Path key);

  Tls for_client() const;
  // Takes up the files when they have been renewed. It never returns.
  Task<> follow_files();

 private:
  // Null if the files are as they were last time.
  TlsContext load_if_changed();

  Path certificate_;
  Path key_;
  std::string seen_;  // A digest of both.
  TlsContext context_;
};

}  // namespace airlock::server
