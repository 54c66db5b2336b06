#include "cli/commands/transfer.h"

#include <unistd.h>

#include "base/os/files.h"

namespace airlock::cli {

void download_to(const std::string& file, std::string_view what,
                 const std::function<client::Response()>& request) {
  if (file == "-" && ::isatty(STDOUT_FILENO) != 0)
    fail(Code::invalid_request, "{} is not for a terminal: name a file, or redirect the output", what);
  const auto download = [&](int target) {
    request().read_to([&](std::string_view piece) { write_all(target, piece); });
  };
  if (file == "-") return download(STDOUT_FILENO);
  if (fs::is_other(fs::status(file))) return download(open_file(file, O_WRONLY).get());
  const Path path = fs::weakly_canonical(fs::absolute(file));
  if (fs::is_directory(path)) fail(Code::file_error, "{} is a folder: name a file", quote(file));
  receive_file(open_file(path.parent_path(), O_PATH).get(), path.filename(), [&](int target) {
    download(target);
    check(::fsync(target), "flush {}", quote(file));
  });
}

Fd open_source(const std::string& file, std::string_view what) {
  if (file == "-" && ::isatty(STDIN_FILENO) != 0)
    fail(Code::invalid_request, "name a file with {}, or redirect the input", what);
  return file == "-" ? duplicate(STDIN_FILENO) : open_file(file, O_RDONLY);
}

}  // namespace airlock::cli
