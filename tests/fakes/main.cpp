// `airlock serve` with fake guests. It takes the same variables, and flags of the form --NAME VALUE.
#include <algorithm>

#include "admin/serve.h"
#include "fakes/fake_backend.h"

int main(int argc, char** argv) {
  using namespace airlock;
  try {
    admin::SettingFlags flags;
    // The first argument is the word "serve".
    for (int index = 2; index + 1 < argc; index += 2) {
      std::string name = std::string(argv[index]).substr(2);
      std::ranges::replace(name, '-', '_');
      flags[name].emplace_back(argv[index + 1]);
    }
    admin::Settings settings = admin::load_settings(flags);
    settings.service.node.engine = {};
    admin::serve(settings, [] { return std::make_unique<test::FakeBackend>(); });
    return 0;
  } catch (const std::exception& error) {
    report(error.what());
    return 1;
  }
}
