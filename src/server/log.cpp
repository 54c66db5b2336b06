#include "server/log.h"

#include <spdlog/async.h>
#include <spdlog/sinks/rotating_file_sink.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include "base/clock.h"
#include "base/units.h"

namespace airlock::server {
namespace {

constexpr size_t kQueuedLines = 1024;
constexpr size_t kMaxTextBytes = 2048;

spdlog::level::level_enum level_of(Level level) {
  return spdlog::level::from_str(std::string(name_of(level)));
}

json::string fit_for_log(std::string_view text) {
  return json::string(printable(text.substr(0, kMaxTextBytes)));
}

}  // namespace

OpenLog::OpenLog(Level least, const std::optional<Path>& file) {
  spdlog::init_thread_pool(kQueuedLines, 1);
  spdlog::set_default_logger(file ? spdlog::create_async_nb<spdlog::sinks::rotating_file_sink_mt>(
                                        "airlock", file->native(), 16 * kMiB, 1)
                                  : spdlog::create_async_nb<spdlog::sinks::stderr_sink_mt>("airlock"));
  spdlog::set_pattern("%v");
  spdlog::set_level(level_of(least));
  spdlog::flush_on(spdlog::level::debug);
  redirect_reports([](std::string_view message) { log(Level::warning, message); });
}

OpenLog::~OpenLog() {
  redirect_reports(nullptr);
  spdlog::shutdown();
}

void log(Level level, std::string_view message, const json::object& fields) {
  if (!spdlog::should_log(level_of(level))) return;
  json::object line{
      {"time", format_time(now_ms())}, {"level", name_of(level)}, {"message", fit_for_log(message)}};
  for (const auto& [name, value] : fields) {
    if (!value.is_null() && value != "")
      line[name] = value.is_string() ? fit_for_log(value.get_string()) : value;
  }
  spdlog::default_logger_raw()->log(level_of(level), to_text(line));
}

}  // namespace airlock::server
