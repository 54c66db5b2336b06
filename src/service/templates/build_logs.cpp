#include "service/templates/build_logs.h"

#include "base/random.h"
#include "base/units.h"

namespace airlock::service {
namespace {

constexpr size_t kKeptLogBytes = 256 * kKiB;

std::string purpose_of_log(const BuildRecord& build) { return "build log " + build.id; }

}  // namespace

struct BuildLogs::Transcript {
  void add(const Progress& progress) {
    is_worth_keeping = is_worth_keeping || !progress.cached;
    if (progress.kind == Progress::output) {
      text += progress.text;
    } else {
      const bool is_step = progress.kind == Progress::step;
      text +=
          fmt::format("{}{}{}{}\n", text.empty() || text.ends_with('\n') ? "" : "\n", is_step ? "==> " : "",
                      is_step && progress.cached ? "(cached) " : "", progress.text);
    }
    if (text.size() > 2 * kKeptLogBytes) text = shorten(std::move(text), kKeptLogBytes);
  }

  Task<> follow(Task<Templates::Hold> work) {
    if (const auto error = co_await attempt(store_result(std::move(work), result))) {
      failure = error->what();
      throw Error(*error);
    }
    build.succeeded = true;
    build.template_ = result->name;
  }

  BuildRecord build;
  bool is_worth_keeping = false;
  std::string text;
  std::string failure = "the client left, or the daemon stopped, before the end";
  Templates::Hold result;
};

Task<Templates::Hold> BuildLogs::record(BuildRecord build, Keep keep, ProgressSink progress, Work work) {
  build.id = random_id("bld");
  build.started_at = now_ms();
  Transcript transcript{std::move(build), keep == Keep::always};
  const ProgressSink noting = [&](Progress news) {
    transcript.add(news);
    return progress(std::move(news));
  };
  co_await finally(transcript.follow(work(noting)), store(transcript));
  co_return transcript.result;
}

Task<> BuildLogs::store(Transcript& transcript) {
  BuildRecord& build = transcript.build;
  if (!transcript.is_worth_keeping) co_return;
  build.ended_at = now_ms();
  if (!build.succeeded) transcript.add({.text = "Failed: " + transcript.failure});
  co_await try_to("store the log of a build", offload_query([&] {
                    catalog_.save(
                        build, vault_.seal(shorten(transcript.text, kKeptLogBytes), purpose_of_log(build)));
                  }));
}

Task<Page<BuildRecord>> BuildLogs::list(std::string project, PageRequest page) {
  co_return co_await offload_query([&] { return catalog_.list_builds(project, page); });
}

Task<std::pair<BuildRecord, std::string>> BuildLogs::get(std::string project, std::string id) {
  const auto found = co_await offload_query([&] { return catalog_.find_build(project, id); });
  if (!found)
    fail(Code::build_not_found, "there is no build {}: airlock template builds shows the latest {}",
         quote(id), store::Catalog::kKeptBuilds);
  co_return std::pair(found->first, vault_.open(found->second, purpose_of_log(found->first)));
}

}  // namespace airlock::service
