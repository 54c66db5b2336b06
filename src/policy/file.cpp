#include "policy/file.h"

#include "policy/document.h"

namespace airlock::policy {
namespace {

constexpr size_t kMaxFileBytes = size_t{1} << 20;

Document open_document(const std::string& name, std::string_view text) {
  if (text.size() > kMaxFileBytes) fail(Code::too_large, "{} is longer than 1 MiB", printable(name));
  return {name, text};
}

Spec read_fields(const Document& document) {
  const json::object& fields = document.value().as_object();
  if (!fields.contains("version"))
    document.refuse("", fmt::format("it needs 'version = {}'", kPolicyVersion));
  if (!fields.at("version").is_int64())
    document.refuse("version", "'version' must be a whole number, with no quotes or point");
  // First, since a later version's fields would be the wrong thing to print_notice of.
  if (fields.at("version") != kPolicyVersion)
    document.refuse("version", fmt::format("this Airlock knows only version {} of policies", kPolicyVersion));
  return document.as<Spec>();
}

void validate_at(const Document& document, const std::string& where, const Spec& part) {
  try {
    part.validate();
  } catch (const Error& error) {
    document.refuse(where, error.what());
  }
}

template <class Item>
void validate_each(const Document& document, const Spec& spec, const char* field,
                   std::vector<Item> Spec::* list) {
  for (size_t i = 0; i < (spec.*list).size(); ++i) {
    Spec part;
    part.*list = {(spec.*list)[i]};
    validate_at(document, fmt::format("{}[{}]", field, i), part);
  }
}

// TOML's strings are JSON's, but for this one character.
std::string toml_text(const json::value& value) {
  std::string text = to_text(value);
  replace_all(text, "\x7f", "\\u007f");
  return text;
}

std::string list_text(const json::array& items, const Remarks& remarks, bool grants) {
  std::string text = "[\n";
  for (const auto& item : items) {
    const std::string rule(item.as_string());
    std::vector<std::string> notes;
    if (remarks.contains(rule)) notes.push_back(remarks.at(rule));
    if (const auto entry = grants ? Entry::parse(rule) : Entry();
        entry.rule && entry.rule->protocol() != Protocol::http)
      notes.emplace_back("weaker: a tunnel, whose content is not judged");
    text +=
        fmt::format("  {},{}\n", toml_text(item), notes.empty() ? "" : "  # " + printable(join(notes, "; ")));
  }
  return text + "]";
}

std::string table_text(const json::value& table, const Remarks& remarks) {
  std::string text;
  for (const auto& [key, value] : table.as_object()) {
    if (key == "secrets" || value.is_null() || value == false || value == json::array()) continue;
    const bool grants = key == "allow" || key == "ask" || key == "approved";
    text +=
        fmt::format("{} = {}\n", std::string_view(key),
                    value.is_array() && key != "host_ports" ? list_text(value.get_array(), remarks, grants)
                                                            : toml_text(value));
  }
  return text;
}

}  // namespace

Spec read_policy(const std::string& name, std::string_view text) {
  const Document document = open_document(name, text);
  Spec spec = read_fields(document);
  validate_each(document, spec, "allow", &Spec::allow);
  validate_each(document, spec, "ask", &Spec::ask);
  validate_each(document, spec, "approved", &Spec::approved);
  validate_each(document, spec, "secrets", &Spec::secrets);
  validate_at(document, "ask_timeout_ms", {.ask_timeout_ms = spec.ask_timeout_ms});
  validate_at(document, "host_ports", {.host_ports = spec.host_ports});
  validate_at(document, "allow", spec);
  return spec;
}

Spec read_ceiling(const std::string& name, std::string_view text) {
  const Document document = open_document(name, text);
  for (const char* field : {"extends", "approved", "ask_timeout_ms", "secrets", "host_ports"}) {
    if (document.value().as_object().contains(field))
      document.refuse(field, fmt::format("a ceiling has only {}", kCeilingFields));
  }
  return read_fields(document);
}

std::string write_policy(const Spec& spec, const Remarks& remarks) {
  std::string text = table_text(to_json(spec), remarks);
  for (const auto& secret : spec.secrets) text += "\n[[secrets]]\n" + table_text(to_json(secret), remarks);
  return text;
}

}  // namespace airlock::policy
