// Keeps a secret that an origin echoes from reaching the guest, in each kind of body that can be read.
#pragma once

#include <memory>

#include "policy/credentials.h"

namespace airlock::gateway {

// Faults of the origin are thrown as `bad_peer`.
class ReplyFilter {
 public:
  // Asks the origin for a reply that can be read.
  static void prepare(http::Head& request);
  // Scrubs the head, and makes it describe the filtered body. Throws for an encoding that cannot be read.
  static std::unique_ptr<ReplyFilter> open(http::Head& reply, const std::vector<policy::Mask>& masks);

  virtual ~ReplyFilter() = default;
  // Takes some bytes off `input`, so that what it returns for them is of a bounded size.
  virtual std::string take(std::string_view& input) = 0;
  // What it has held back. Throws if the body cannot end here.
  virtual std::string finish() = 0;
};

bool is_grpc(const http::Head& head);

}  // namespace airlock::gateway
