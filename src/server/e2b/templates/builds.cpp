#include "server/e2b/templates/builds.h"

#include "base/digest.h"
#include "base/os/files.h"
#include "base/random.h"
#include "base/units.h"
#include "server/e2b/templates/upload_expiry.h"

namespace airlock::server::e2b {
namespace {

constexpr Duration kLongestBuild = 6h;
constexpr ptrdiff_t kMaxRemembered = 4096;  // For each project.
// For each project. Their images count against no quota.
constexpr size_t kMaxResults = 8;
constexpr size_t kMaxLogBytes = 4 * kMiB;

void add_to_log(Builds::Job& job, std::string_view message) {
  if (job.log_bytes > kMaxLogBytes) return;
  job.log_bytes += message.size() + 256;
  job.log.push_back(
      {{"timestamp", format_time(now_ms())},
       {"level", "info"},
       {"message", job.log_bytes > kMaxLogBytes ? "(the rest of the log is not kept)" : printable(message)}});
}

Task<> note_progress(Builds::Job& job, service::Progress progress) {
  if (progress.kind == service::Progress::output) {
    job.partial_line += progress.text;
    const size_t end =
        job.partial_line.size() > 4 * kKiB ? job.partial_line.size() : job.partial_line.rfind('\n');
    if (end == std::string::npos) co_return;
    for (const auto line : split(std::string_view(job.partial_line).substr(0, end), '\n'))
      add_to_log(job, trim(line));
    job.partial_line.erase(0, end + 1);
    co_return;
  }
  if (!job.partial_line.empty()) add_to_log(job, std::exchange(job.partial_line, ""));
  if (progress.kind == service::Progress::step) job.step = progress.line;
  add_to_log(job, (progress.cached ? "CACHED " : "") + progress.text);
}

}  // namespace

std::string as_uuid(std::string_view hex) {
  return fmt::format("{}-{}-{}-{}-{}", hex.substr(0, 8), hex.substr(8, 4), hex.substr(12, 4),
                     hex.substr(16, 4), hex.substr(20, 12));
}

Builds::Builds(service::Service& service, Executor executor)
    : service_(service), tasks_(std::move(executor)) {
  tasks_.spawn(forget_the_unused());
}

std::string Builds::add(Job job) {
  if (std::ranges::count(jobs_, job.actor.project,
                         [](const auto& entry) { return entry.second->actor.project; }) >= kMaxRemembered)
    fail(Code::too_many_requests, "this project has asked for too many builds in the last hour");
  const std::string id = job.spec.build_id = as_uuid(to_hex(random_bytes(16)));
  return jobs_.emplace(id, std::make_shared<Job>(std::move(job))).first->first;
}

std::shared_ptr<Builds::Job> Builds::find(const std::string& project, const std::string& id) {
  const auto found = jobs_.find(id);
  if (found == jobs_.end() || found->second->actor.project != project)
    fail(Code::template_not_found, "there is no build {}, or the daemon has been restarted since", quote(id));
  found->second->last_used = SteadyClock::now();
  return found->second;
}

void Builds::start(std::shared_ptr<Job> job, service::BuildSpec spec) {
  if (job->status != BuildStatus::waiting) fail(Code::wrong_state, "this build has been started already");
  job->status = BuildStatus::building;
  job->started = SteadyClock::now();
  tasks_.spawn(run(std::move(job), std::move(spec)));
}

service::Hold Builds::find_result(const std::string& project, const std::string& id) {
  return jobs_.contains(id) && jobs_.at(id)->actor.project == project ? find(project, id)->result : nullptr;
}

void Builds::drop_results(const std::string& project, const std::string& name) {
  for (const auto& [id, job] : jobs_) {
    if (job->actor.project == project && cut(job->names.front(), ':').before == cut(name, ':').before)
      job->result.reset();
  }
}

void Builds::drop_old_results(const std::string& project) {
  std::multimap<SteadyClock::time_point, Job*> by_use;
  for (const auto& [id, job] : jobs_) {
    if (job->actor.project == project && job->result) by_use.emplace(job->last_used, job.get());
  }
  for (; by_use.size() >= kMaxResults; by_use.erase(by_use.begin())) by_use.begin()->second->result.reset();
}

Task<> Builds::build_and_name(Job& job, const service::BuildSpec& spec) {
  const service::Hold built =
      co_await service_.images().build(job.actor, spec, service::source_of({}),
                                       std::bind_front(note_progress, std::ref(job)), std::identity());
  for (const auto& name : std::span(job.names).subspan(1))
    co_await service_.templates().copy(job.actor, built, name);
  drop_old_results(job.actor.project);
  job.result = built;
}

Task<> Builds::run(std::shared_ptr<Job> job, service::BuildSpec spec) {
  const auto error = co_await attempt(with_timeout(kLongestBuild, "the build", build_and_name(*job, spec)));
  if (!job->partial_line.empty()) add_to_log(*job, job->partial_line);
  job->status = error ? BuildStatus::error : BuildStatus::ready;
  job->last_used = SteadyClock::now();
  if (!error) co_return;
  job->failure = error->what();
  if (job->failure.starts_with("line "))
    job->failure.replace(0, job->failure.find(':'), fmt::format("step {}", job->step));
}

std::string Builds::expect_upload(const Actor& actor, const std::string& hash) {
  const std::pair key(actor.project, hash);
  if (!uploads_.contains(key) && std::ranges::count(uploads_, actor.project, [](const auto& entry) {
                                   return entry.first.first;
                                 }) >= kMaxRemembered)
    fail(Code::too_many_requests, "this project has made too many uploads in the last hour");
  Upload& upload = uploads_[key];
  if (upload.actor.name != actor.name) upload.token = random_text(40);
  upload.actor = actor;
  upload.last_used = SteadyClock::now();
  return upload.token;
}

Builds::Upload* Builds::upload_with(const std::string& token) {
  const auto found = std::ranges::find_if(
      uploads_, [&](const auto& entry) { return digests_match(entry.second.token, token); });
  return found != uploads_.end() ? &found->second : nullptr;
}

Actor Builds::uploader(const std::string& token) {
  const Upload* upload = upload_with(token);
  if (upload == nullptr) fail(Code::unauthorized, "this upload URL is unknown, or has expired");
  return upload->actor;
}

Task<> Builds::receive_upload(std::string token, service::AsyncSource source) {
  const auto received = co_await service_.images().receive_upload(uploader(token).project, source);
  std::optional<Path> unwanted = received.file;
  if (Upload* upload = upload_with(token)) {
    std::swap(upload->file, unwanted);
    upload->room = received.room;
  }
  if (unwanted) co_await offload([&] { remove_tree(unwanted->parent_path()); });
}

std::optional<Path> Builds::find_upload(const std::string& project, const std::string& hash) {
  const auto found = uploads_.find({project, hash});
  if (found == uploads_.end()) return std::nullopt;
  found->second.last_used = SteadyClock::now();
  return found->second.file;
}

Task<> Builds::forget_the_unused() {
  for (;;) {
    co_await sleep_for(10min);
    const auto is_building = [](const auto& entry) { return entry.second->status == BuildStatus::building; };
    std::erase_if(jobs_, [&](const auto& entry) {
      return !is_building(entry) && elapsed_since(entry.second->last_used) > kRemembered;
    });
    std::map<std::string, std::vector<SteadyClock::time_point>> builds_started;  // By project.
    for (const auto& entry : jobs_) {
      if (is_building(entry)) builds_started[entry.second->actor.project].push_back(entry.second->started);
    }
    std::vector<Path> unused;
    std::erase_if(uploads_, [&](const auto& entry) {
      const bool is_old =
          is_upload_expired(entry.second.last_used, builds_started[entry.first.first], SteadyClock::now());
      if (is_old && entry.second.file) unused.push_back(entry.second.file->parent_path());
      return is_old;
    });
    if (const auto error = co_await attempt(offload([&] { std::ranges::for_each(unused, remove_tree); })))
      report(std::string("cannot free the uploads of old builds: ") + error->what());
  }
}

}  // namespace airlock::server::e2b
