#include "server/http/errors.h"

namespace airlock::server {

int http_status_of(Code code) {
  switch (code) {
    case Code::invalid_request:
      return 400;
    case Code::unauthorized:
      return 401;
    case Code::forbidden:
      return 403;
    case Code::route_not_found:
    case Code::sandbox_not_found:
    case Code::template_not_found:
    case Code::secret_not_found:
    case Code::key_not_found:
    case Code::command_not_found:
    case Code::file_not_found:
    case Code::snapshot_not_found:
    case Code::port_not_found:
    case Code::policy_not_found:
    case Code::approval_not_found:
    case Code::image_not_found:
    case Code::project_not_found:
    case Code::host_not_found:
    case Code::volume_not_found:
    case Code::webhook_not_found:
    case Code::session_not_found:
    case Code::build_not_found:
      return 404;
    case Code::method_not_allowed:
      return 405;
    case Code::too_slow:
      return 408;
    case Code::name_taken:
    case Code::file_exists:
    case Code::wrong_state:
    case Code::idempotency_conflict:
    case Code::volume_in_use:
      return 409;
    case Code::too_large:
      return 413;
    case Code::program_not_found:
    case Code::program_not_executable:
    case Code::user_not_found:
    case Code::file_error:
    case Code::insufficient_resources:
    case Code::snapshot_damaged:
    case Code::snapshot_incompatible:
    case Code::image_invalid:
    case Code::build_failed:
    case Code::registry_unreachable:
      return 422;
    case Code::quota_exceeded:
    case Code::too_many_requests:
      return 429;
    case Code::unreachable:
    case Code::bad_peer:
    case Code::port_closed:
      return 502;
    case Code::host_full:
    case Code::not_ready:
    case Code::unavailable:
    case Code::sandbox_moved:
    case Code::bucket_failed:
      return 503;
    case Code::timeout:
      return 504;
    case Code::disk_full:
      return 507;
    case Code::internal:
      break;
  }
  return 500;
}

std::optional<Duration> retry_hint_of(Code code) {
  // `unavailable` has none, since such a call may have been carried out.
  if (code == Code::too_many_requests) return 1s;
  if (code == Code::quota_exceeded || code == Code::host_full) return 5s;
  return code == Code::disk_full ? std::optional<Duration>(1min) : std::nullopt;
}

api::ErrorBody error_view(const Error& error) {
  api::ErrorBody view{error.code(), error.what()};
  if (const auto hint = retry_hint_of(error.code())) view.retry_after_ms = hint->count();
  return view;
}

}  // namespace airlock::server
