#include "sandbox/sandbox.h"

#include "base/random.h"
#include "sandbox/validation.h"

namespace airlock::sandbox {
namespace {

void validate_path(const std::string& path, const std::string& user) {
  if (path.empty()) fail(Code::invalid_request, "'path' is required");
  validate_c_string("the path", path);
  validate_c_string("the user", user);
}

void validate_command(const StartCommand& request) {
  constexpr int64_t kLongestTimeoutMs = int64_t{365} * 24 * 3600 * 1000;
  if (request.argv.empty() || request.argv[0].empty())
    fail(Code::invalid_request, "'argv' must start with a program to run");
  for (const auto& argument : request.argv) validate_c_string("an argument", argument);
  validate_c_string("the working directory", request.cwd);
  validate_c_string("the user", request.user);
  validate_env(request.env);
  if (request.timeout_ms && (*request.timeout_ms <= 0 || *request.timeout_ms > kLongestTimeoutMs)) {
    fail(Code::invalid_request, "the timeout must be between 1 ms and a year; leave it out for none");
  }
}

}  // namespace

vm::Agent& Sandbox::agent() {
  if (record_.state == store::SandboxState::running) return instance_->agent();
  if (record_.state == store::SandboxState::dead)
    fail(Code::wrong_state, "sandbox {} is dead: {}", record_.id, record_.cause_of_death);
  fail(Code::wrong_state, "sandbox {} is not running: it is in the state '{}'", record_.id,
       name_of(record_.state));
}

Task<Attachment> Sandbox::start_command(StartCommand request) {
  validate_command(request);
  request.id = random_id("cmd");
  for (const auto& binding : record_.bindings) request.env.emplace(binding.env, binding.placeholder);
  request.env.insert(record_.env.begin(), record_.env.end());
  Transfer call = co_await agent().connect();
  CommandInfo info = co_await call->begin(request);
  info.id = request.id;
  if (request.timeout_ms) call->give_up_after(Duration(*request.timeout_ms));
  co_return Attachment{std::move(info), std::move(call)};
}

Task<Attachment> Sandbox::read_output(std::string command, uint64_t offset, bool follow) {
  Transfer call = co_await agent().connect();
  CommandInfo info = co_await call->begin(wire::ReadOutput{command, offset, follow});
  call->expect_output_from(offset);
  co_return Attachment{std::move(info), std::move(call)};
}

Task<> Sandbox::write_input(std::string command, bool close, AsyncSource source) {
  const Transfer call = co_await agent().connect();
  co_await call->begin(wire::WriteInput{command, close});
  co_await call->upload(std::move(source));
}

Task<> Sandbox::signal(std::string command, int number, bool descendants) {
  co_await agent().call(wire::SignalCommand{command, number, descendants});
}

Task<> Sandbox::close_output(std::string command, bool error_stream) {
  co_await agent().call(wire::CloseOutput{command, error_stream});
}

Task<> Sandbox::resize(std::string command, TerminalSize size) {
  co_await agent().call(wire::ResizeTerminal{command, size});
}

Task<CommandInfo> Sandbox::command(std::string id) { co_return co_await agent().call(wire::GetCommand{id}); }

Task<std::vector<CommandInfo>> Sandbox::commands() {
  co_return (co_await agent().call(wire::ListCommands{})).items;
}

Task<FileInfo> Sandbox::stat(StatPath request) {
  validate_path(request.path, request.user);
  co_return co_await agent().call(request);
}

Task<Transfer> Sandbox::read(ReadPath request) {
  validate_path(request.path, request.user);
  Transfer call = co_await agent().connect();
  co_await call->begin(request);
  co_return call;
}

Task<> Sandbox::write(WritePath request, AsyncSource source) {
  if (!request.user.empty() && !request.owner.empty())
    fail(Code::invalid_request, "give 'user' or 'owner', not both");
  validate_path(request.path, request.user);
  const Transfer call = co_await agent().connect();
  co_await call->begin(request);
  co_await call->upload(std::move(source));
}

Task<std::optional<NetworkStatus>> Sandbox::network_status() {
  std::optional<NetworkStatus> status;
  // A failure means that it is ending this very moment.
  if (record_.state == store::SandboxState::running)
    co_await attempt(store_result(instance_->shim().call(wire::GetNetworkStatus{}), status));
  co_return status;
}

AuditReader Sandbox::audit(int64_t offset) const {
  if (record_.state == store::SandboxState::creating || record_.state == store::SandboxState::removing) {
    fail(Code::wrong_state, "sandbox {} has no audit log in the state '{}'", record_.id,
         name_of(record_.state));
  }
  return {folder_, offset};
}

}  // namespace airlock::sandbox
