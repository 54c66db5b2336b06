// The template builds that E2B's clients have asked for. They run in the background and are polled. They, and
// the files uploaded for them, are forgotten an hour after their last use, and when the daemon ends.
#pragma once

#include "service/service.h"

namespace airlock::server::e2b {

BOOST_DEFINE_FIXED_ENUM_CLASS(BuildStatus, uint8_t, waiting, building, ready, error)

class Builds {
 public:
  struct Job {
    Actor actor;
    std::vector<std::string> names;  // The first is built, and the others are then given to it too.
    service::TemplateSpec spec;
    BuildStatus status = BuildStatus::waiting;
    std::vector<json::object> log;
    size_t log_bytes = 0;
    std::string partial_line;
    size_t step = 0;
    std::string failure;
    service::Hold result;  // For a while, so that it can be used also after its name has moved on.
    SteadyClock::time_point started;
    SteadyClock::time_point last_used = SteadyClock::now();
  };

  Builds(service::Service& service, Executor executor);
  Task<> stop() { return tasks_.stop(); }

  // Returns its id.
  std::string add(Job job);
  // Throws template_not_found.
  std::shared_ptr<Job> find(const std::string& project, const std::string& id);
  void start(std::shared_ptr<Job> job, service::BuildSpec spec);
  // Null unless that build is among the project's last few.
  service::Hold find_result(const std::string& project, const std::string& id);
  void drop_results(const std::string& project, const std::string& name);

  // Returns the token that lets someone upload it.
  std::string expect_upload(const Actor& actor, const std::string& hash);
  // Who was last given that token. Throws `unauthorized`.
  Actor uploader(const std::string& token);
  // Until it is forgotten, it counts against its project's quota of disk.
  Task<> receive_upload(std::string token, service::AsyncSource source);
  // Empty unless it has come.
  std::optional<Path> find_upload(const std::string& project, const std::string& hash);

 private:
  struct Upload {
    std::string token;
    Actor actor;
    std::optional<Path> file;
    std::shared_ptr<service::Quotas::Claim> room;
    SteadyClock::time_point last_used;
  };

  Upload* upload_with(const std::string& token);
  Task<> run(std::shared_ptr<Job> job, service::BuildSpec spec);
  Task<> build_and_name(Job& job, const service::BuildSpec& spec);
  Task<> forget_the_unused();
  void drop_old_results(const std::string& project);

  service::Service& service_;
  std::map<std::string, std::shared_ptr<Job>> jobs_;
  std::map<std::pair<std::string, std::string>, Upload> uploads_;  // By project and hash.
  TaskGroup tasks_;
};

// The SDKs want a build's id to be a UUID. It takes at least 32 hex digits.
std::string as_uuid(std::string_view hex);

}  // namespace airlock::server::e2b
