// How a route is declared, and how a client makes a request's target of one.
#pragma once

#include "api/common.h"
#include "model/project.h"

namespace airlock::api {

// A route's query or body is a struct, or one of these.
struct None {};
BOOST_DESCRIBE_STRUCT(None, (), ())
struct Bytes : None {};
struct Tar : None {};
struct Toml : None {};
struct Text : None {};
// For a body that can come in either form.
template <class First, class Second>
struct Either : None {};

// The replies that a route can give. A client decodes the first.
template <int Status, class T = None>
struct Reply {
  using Body = T;
};
// A list, whose route also takes the parameters `after` and `limit`.
template <class Item>
struct Pages : Reply<200, List<Item>> {
  static constexpr bool kHasPages = true;
};
// A stream of JSON Lines.
template <class Line>
struct Lines : Reply<200> {};

struct Endpoint {
  std::string_view method;
  std::string_view path;     // Such as /v1/sandboxes/{id}.
  std::optional<Role> role;  // The least that may call it. With none, it needs no key.
};

// The members of a struct that differ from their defaults, which is all that a request has to send.
template <class T>
json::object given_fields(const T& value) {
  json::object fields = to_json(value).as_object();
  const json::value defaults = to_json(T());
  for (const auto& field : defaults.as_object()) {
    if (fields.at(field.key()) == field.value()) fields.erase(field.key());
  }
  return fields;
}

struct Target {
  // Throws invalid_request if an argument is empty.
  Target(const Endpoint& endpoint, std::initializer_list<std::string_view> path_arguments);
  // An array gives its parameter once for each item.
  void add_parameters(const json::object& parameters);

  std::string_view method;
  std::string text;
};

// A target that knows its route's types.
template <class R>
struct Call : Target {
  using Target::Target;
  Call with(const typename R::Query& query) const {
    Call call = *this;
    call.add_parameters(given_fields(query));
    return call;
  }
};

template <class QueryType, class BodyType, class FirstReply, class... OtherReplies>
struct Route : Endpoint {
  using Query = QueryType;
  using Body = BodyType;
  using Result = typename FirstReply::Body;

  constexpr Route(std::string_view verb, std::string_view pattern, std::optional<Role> least)
      : Endpoint{verb, pattern, least} {}

  // Takes a value for each {name} in the path.
  template <class... Arguments>
  Call<Route> operator()(const Arguments&... arguments) const {
    return {*this, {std::string_view(arguments)...}};
  }

  static Strings parameter_names() {
    Strings names = field_names<Query>();
    if constexpr (requires { FirstReply::kHasPages; }) names.insert(names.end(), {"after", "limit"});
    return names;
  }
};

}  // namespace airlock::api
