#include "server/e2b/templates/recipe.h"

namespace airlock::server::e2b {
namespace {

using Words = std::vector<std::string>;

// The SDKs run every command with /bin/bash, as "user", who may use sudo.
constexpr const char* kProvision = R"(set -e
if ! command -v bash >/dev/null || ! command -v sudo >/dev/null; then
  if command -v apt-get >/dev/null; then apt-get update && apt-get install -y --no-install-recommends bash sudo
  elif command -v apk >/dev/null; then apk add bash sudo
  elif command -v dnf >/dev/null; then dnf install -y bash sudo
  fi || echo "Going on without sudo" >&2
fi
[ -x /bin/bash ] || { echo "E2B's SDKs need /bin/bash, which this image lacks" >&2; exit 1; }
id user >/dev/null 2>&1 || useradd -m -s /bin/bash user || adduser -D -s /bin/bash user
mkdir -p /etc/sudoers.d
echo 'user ALL=(ALL:ALL) NOPASSWD: ALL' > /etc/sudoers.d/user
chmod 440 /etc/sudoers.d/user)";

// As one word of a Dockerfile. In a variable's value, E2B too fills in other variables.
std::string as_word(std::string text, bool expands = false) {
  for (const std::string special : {"\\", "\""}) replace_all(text, special, "\\" + special);
  if (!expands) replace_all(text, "$", "\\$");
  return '"' + text + '"';
}

// Its archive holds just what a pattern has matched, so the folder above that stands for it.
std::string source_of(const std::string& pattern) {
  const size_t wild = pattern.find_first_of("*?[{");
  if (wild == std::string::npos) return pattern;
  const size_t slash = pattern.rfind('/', wild);
  return slash == std::string::npos ? "." : pattern.substr(0, slash);
}

class Translator {
 public:
  explicit Translator(std::string user) : user_(std::move(user)) {}

  void provision() {
    if (!user_.empty()) return;
    add("USER", "root");
    add("RUN", encode(Words{"/bin/sh", "-c", kProvision}), "RUN (add bash, sudo and the account 'user')");
    add("USER", user_ = "user");
    add("WORKDIR", "/home/user");
  }

  void translate(const Step& step, const std::function<std::string(const Step&)>& context_of) {
    ++number_;
    Words args = step.args;
    if (args.empty() || (step.type == "ENV" && args.size() % 2 != 0) ||
        (step.type == "COPY" && args.size() < 2))
      fail(Code::invalid_request, "step {} lacks an argument", number_);
    args.resize(std::max<size_t>(args.size(), 4));
    if (step.type == "RUN") {
      if (!args[1].empty()) add("USER", as_word(args[1]));
      add("RUN", encode(Words{"/bin/bash", "-l", "-c", args[0]}), "RUN " + args[0]);
      if (!args[1].empty()) add("USER", as_word(user_));
    } else if (step.type == "COPY") {
      add("COPY", encode(Words{as_word(source_of(args[0])), as_word(args[1])}),
          fmt::format("COPY {} {}", args[0], args[1]));
      steps.back().options = {{"from", context_of(step)},
                              {"chown", as_word(args[2].empty() ? user_ : args[2])}};
      if (!args[3].empty()) steps.back().options.emplace_back("chmod", args[3]);
    } else if (step.type == "ENV") {
      for (size_t i = 0; i < step.args.size(); i += 2)
        add("ENV", as_word(args[i]) + "=" + as_word(args[i + 1], /*expands=*/true));
    } else if (step.type == "WORKDIR" || step.type == "USER") {
      add(step.type, as_word(args[0]));
      if (step.type == "USER") user_ = args[0];
    } else {
      fail(Code::invalid_request, "Airlock does not support a step of the type {}", quote(step.type));
    }
  }

  std::vector<service::Instruction> steps;

 private:
  void add(const std::string& keyword, const std::string& arguments, const std::string& text = {}) {
    steps.push_back({number_, text.empty() ? keyword + " " + arguments : text, keyword, {}, arguments});
  }

  std::string user_;
  size_t number_ = 0;
};

}  // namespace

service::Dockerfile dockerfile_of(const std::string& base, std::string user, const std::vector<Step>& steps,
                                  const std::function<std::string(const Step&)>& context_of) {
  Translator translator(std::move(user));
  translator.provision();
  for (const auto& step : steps) translator.translate(step, context_of);
  if (translator.steps.size() > service::kMaxInstructions)
    fail(Code::too_large, "the template has too many steps");
  return {.stages = {{.from = {.text = "FROM " + base, .keyword = "FROM"},
                      .base = as_word(base),
                      .steps = translator.steps}}};
}

}  // namespace airlock::server::e2b
