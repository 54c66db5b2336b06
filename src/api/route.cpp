#include "api/route.h"

namespace airlock::api {

Target::Target(const Endpoint& endpoint, std::initializer_list<std::string_view> path_arguments)
    : method(endpoint.method), text(endpoint.path) {
  if (std::ranges::count(text, '{') != std::ssize(path_arguments))
    fail(Code::internal, "{} was given {} arguments", text, path_arguments.size());
  for (const std::string_view argument : path_arguments) {
    if (argument.empty()) fail(Code::invalid_request, "the id or name is empty");
    const size_t start = text.find('{');
    text.replace(start, text.find('}') + 1 - start, percent_encode(argument));
  }
}

void Target::add_parameters(const json::object& parameters) {
  for (const auto& [name, given] : parameters) {
    for (const auto& value : given.is_array() ? given.get_array() : json::array(1, given)) {
      text +=
          fmt::format("{}{}={}", contains(text, "?") ? '&' : '?', std::string_view(name),
                      percent_encode(value.is_string() ? std::string(value.get_string()) : to_text(value)));
    }
  }
}

}  // namespace airlock::api
