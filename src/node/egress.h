#pragma once

#include "node/node.h"

namespace airlock::node {

// What shims need to know of the way out. It writes the file of authorities that origins are checked against.
// Blocks.
wire::Egress prepare_egress(const store::Layout& layout, const NodeOptions& options);

}  // namespace airlock::node
