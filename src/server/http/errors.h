// How an Error is told over HTTP.
#pragma once

#include "api/common.h"

namespace airlock::server {

int http_status_of(Code code);
// For a want of room, which may pass by itself: how long to wait before trying again.
std::optional<Duration> retry_hint_of(Code code);
api::ErrorBody error_view(const Error& error);

}  // namespace airlock::server
