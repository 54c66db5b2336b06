#include "service/egress/approvals.h"

namespace airlock::service {
namespace {

api::Strings printable_list(const std::vector<std::string>& texts) {
  api::Strings items;
  for (const auto& text : texts) items.emplace_back(printable(text));
  return items;
}

}  // namespace

api::Approval approval_view(const Waiting& waiting) {
  const auto& question = waiting.approval.question;
  const policy::Destination& destination = question.destination;
  const bool is_request = destination.protocol == policy::Protocol::http;
  const std::string_view scheme = !is_request    ? name_of(destination.protocol)
                                  : question.tls ? "https"
                                                 : "http";
  const bool usual_port = is_request && destination.port == (question.tls ? 443 : 80);
  const std::string url =
      fmt::format("{}://{}{}{}", scheme, destination.host_text(),
                  usual_port ? "" : fmt::format(":{}", destination.port), printable(question.target));
  api::Approval view{.id = waiting.approval.id,
                     .sandbox = waiting.sandbox,
                     .asked_at = {waiting.approval.asked_at},
                     .expires_at = {waiting.approval.expires_at},
                     .rule = printable(question.rule),
                     .method = printable(question.method),
                     .url = url,
                     .headers = printable_list(question.headers),
                     .secrets = printable_list(question.secrets),
                     .body = printable(from_base64(question.body_base64).value_or("")),
                     .body_complete = question.body_complete};
  for (const auto& [ref, old_id, new_id] : question.refs)
    view.refs.push_back({printable(ref), printable(old_id), printable(new_id)});
  for (const auto& [id, author, subject, parents] : question.commits)
    view.commits.push_back({printable(id), printable(author), printable(subject), printable_list(parents)});
  return view;
}

}  // namespace airlock::service
