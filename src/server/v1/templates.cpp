#include "server/v1/handlers.h"

namespace airlock::server::v1 {
namespace {

using api::ReplyMode;
using service::Progress;
using EventType = api::TemplateEventType;

constexpr size_t kQuotedOutputBytes = 2000;

api::Start start_view(const WarmStart& start) {
  return {start.argv, start.ready_argv, start.ready_port, start.timeout_ms};
}

api::Template template_view(const TemplateRecord& record) {
  const MachineSize size = size_of(record);
  return {.name = record.name,
          .digest = record.digest,
          .source = record.source,
          .created_at = {record.created_at},
          .image_digest = "sha256:" + image_digest(layers_of(record)),
          .image_bytes = record.image_bytes,
          .env = record.defaults.env,
          .user = record.defaults.user,
          .workdir = record.defaults.workdir,
          .command = record.defaults.command(),
          .start = record.start ? std::optional(start_view(*record.start)) : std::nullopt,
          .cpus = size.cpus,
          .memory_mib = size.memory_mib,
          .disk_mib = size.disk_mib};
}

api::Build build_view(const BuildRecord& build) {
  return {build.id,           build.template_,  build.source,   build.actor,
          {build.started_at}, {build.ended_at}, build.succeeded};
}

// Tells the client of an import or a build. A stream begins with its first event, so that a request which is
// refused outright gets an ordinary error.
class Reporter {
 public:
  Reporter(Exchange& exchange, ReplyMode mode) : exchange_(exchange), mode_(mode) {}

  service::ProgressSink sink() { return std::bind_front(&Reporter::tell, this); }

  Task<> conclude(Task<service::Hold> work) {
    service::Hold made;
    if (const auto error = co_await attempt(store_result(std::move(work), made))) {
      std::string message = error->what();
      if (!output_.empty()) message += "\nIts last output:\n" + output_;
      throw Error(error->code(), message);
    }
    if (mode_ == ReplyMode::wait) co_return co_await exchange_.reply(201, to_json(template_view(*made)));
    co_await send({.type = EventType::template_, .template_ = template_view(*made)});
    co_await exchange_.end_stream();
  }

 private:
  Task<> tell(Progress progress) {
    if (mode_ == ReplyMode::wait) {
      output_ = progress.kind == Progress::output ? output_ + progress.text : "";
      output_.erase(0, output_.size() - std::min(output_.size(), kQuotedOutputBytes));
    } else if (progress.kind == Progress::output) {
      co_await send({.type = EventType::output, .base64 = to_base64(progress.text)});
    } else if (progress.kind == Progress::step) {
      co_await send(
          {.type = EventType::step, .text = progress.text, .line = progress.line, .cached = progress.cached});
    } else {
      co_await send({.type = EventType::status, .text = progress.text, .cached = progress.cached});
    }
  }

  Task<> send(api::TemplateEvent event) {
    if (exchange_.status() == 0) co_await exchange_.begin_lines();
    co_await exchange_.write_line(to_json(event));
  }

  Exchange& exchange_;
  ReplyMode mode_;
  std::string output_;
};

// Unless the whole body is JSON, its first line is, and the context follows.
class BuildUpload {
 public:
  explicit BuildUpload(Exchange& exchange) : exchange_(exchange) {}

  Task<api::BuildTemplate> read_settings() {
    if (to_lower(exchange_.request().headers.get("Content-Type").value_or(""))
            .starts_with("application/json")) {
      ended_ = true;
      co_return co_await exchange_.read_json<api::BuildTemplate>();
    }
    std::string line;
    for (bool more = true; more;) {
      const std::string_view piece = co_await exchange_.read_body_to_keep();
      ended_ = piece.empty();
      const auto [start, rest] = cut(piece, '\n');
      line += start;
      unread_ = rest.value_or("");
      more = !rest && !ended_;
      if (line.size() > kMaxJsonBytes)
        fail(Code::too_large, "the first line is longer than {} bytes", kMaxJsonBytes);
    }
    co_return from_json<api::BuildTemplate>(parse_request_json(line), UnknownFields::refuse);
  }

  Task<std::string_view> read_context() {
    if (!unread_.empty() || ended_) co_return std::exchange(unread_, {});
    const std::string_view piece = co_await exchange_.read_body();
    ended_ = piece.empty();
    co_return piece;
  }

 private:
  Exchange& exchange_;
  std::string_view unread_;
  bool ended_ = false;
};

const std::string& template_in(const Exchange& exchange) { return exchange.path_parameters.at("template"); }

}  // namespace

Task<> import_template(Context& context, Exchange& exchange) {
  const auto body = co_await exchange.read_json<api::ImportTemplate>();
  const service::ImportSpec spec{
      body.source, body.pull, body.login, {body.name, body.start, body.cpus, body.memory_mib, body.disk_mib}};
  Reporter reporter(exchange, body.mode);
  co_await reporter.conclude(exchange.while_connected(
      context.service.images().import_image(exchange.caller, spec, reporter.sink())));
}

Task<> build_template(Context& context, Exchange& exchange) {
  BuildUpload upload(exchange);
  const api::BuildTemplate body = co_await upload.read_settings();
  const service::BuildSpec spec{co_await offload([&] { return service::Dockerfile::parse(body.dockerfile); }),
                                body.args,
                                body.target,
                                body.no_cache,
                                body.pull,
                                body.logins,
                                {.policy = body.policy},
                                {body.name, body.start, body.cpus, body.memory_mib, body.disk_mib}};
  Reporter reporter(exchange, body.mode);
  co_await reporter.conclude(context.service.images().build(
      exchange.caller, spec, [&] { return upload.read_context(); }, reporter.sink(),
      [&](Task<> work) { return exchange.while_connected(std::move(work)); }));
}

Task<> list_templates(Context& context, Exchange& exchange) {
  const auto page =
      co_await context.service.templates().list(exchange.caller.project, page_request(exchange));
  co_await exchange.reply(200, page_view(page, template_view));
}

Task<> get_template(Context& context, Exchange& exchange) {
  const auto record =
      co_await context.service.templates().get(exchange.caller.project, template_in(exchange));
  co_await exchange.reply(200, to_json(template_view(*record)));
}

Task<> remove_template(Context& context, Exchange& exchange) {
  co_await context.service.images().remove(exchange.caller, template_in(exchange));
  co_await exchange.reply_no_content();
}

Task<> list_builds(Context& context, Exchange& exchange) {
  const auto page =
      co_await context.service.build_logs().list(exchange.caller.project, page_request(exchange));
  co_await exchange.reply(200, page_view(page, build_view));
}

Task<> get_build(Context& context, Exchange& exchange) {
  const auto found = co_await context.service.build_logs().get(exchange.caller.project,
                                                               exchange.path_parameters.at("build"));
  co_await exchange.reply(200, to_json(api::BuildDetail{build_view(found.first), found.second}));
}

}  // namespace airlock::server::v1
