#pragma once

#include "client/client.h"

namespace airlock::cli {

// Imports an image unless that has been done, and returns its template's name.
std::string provide_image(const client::Client& client, const std::string& source);

}  // namespace airlock::cli
