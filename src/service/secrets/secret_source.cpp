#include "service/secrets/secret_source.h"

#include "base/async/stream.h"
#include "base/os/files.h"
#include "base/os/process.h"

namespace airlock::service {
namespace {

constexpr size_t kMaxSourceBytes = 65536;

std::string file_content(const Path& file) {
  std::error_code error;
  // A pipe could keep us waiting for ever.
  if (!fs::is_regular_file(file, error))
    fail(Code::invalid_request, "{} is {}", quote(file.native()),
         error ? "unreadable: " + error.message() : "not a file");
  return read_file(file, kMaxSourceBytes);
}

Task<std::string> output_of(Process& process, FdStream output) {
  std::string text(kMaxSourceBytes, '\0');
  std::span<char> rest = text;
  while (const size_t count = rest.empty() ? 0 : co_await output.read_some(rest)) rest = rest.subspan(count);
  if (rest.empty()) fail(Code::invalid_request, "the command prints too much output for a secret's value");
  if (const ExitStatus status = co_await process.exited(); !status.success())
    fail(Code::invalid_request,
         "the command {}. It runs in the daemon's folder and environment, not in yours, so set any variables "
         "that it needs in the command itself",
         status.describe());
  co_return text.substr(0, text.size() - rest.size());
}

Task<std::string> run_command(std::vector<std::string> argv) {
  Pipe output = make_pipe();
  // Its standard error is dropped, since it may hold the value too.
  Process process = co_await offload([&] {
    return Process::spawn({.argv = argv, .fds = {-1, output.write.get(), -1}, .new_session = true});
  });
  output.write.reset();
  co_return co_await with_timeout(60s, "the secret's command",
                                  output_of(process, FdStream(std::move(output.read))));
}

}  // namespace

Task<policy::StoredCredential> read_secret_source(SecretSource source, policy::SecretKind kind) {
  const std::string text = co_await (source.file ? offload([&] { return file_content(*source.file); })
                                                 : run_command(source.command));
  co_return policy::parse_credential(kind, trim(without_bom(text)));
}

}  // namespace airlock::service
