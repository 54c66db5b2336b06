#include "service/templates/jailed.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/os/files.h"
#include "base/random.h"
#include "base/units.h"
#include "node/vm/shim_process.h"

namespace airlock::service {
namespace {

constexpr size_t kMaxErrorBytes = 8 * kMiB;

Task<> call_shim(const Path& folder, const wire::RunTool& tool, std::vector<Fd> streams,
                 wire::ToolExit& exit) {
  const auto shim = co_await vm::ShimProcess::spawn(folder);
  co_await finally(store_result(shim->call(tool, std::move(streams), 24h), exit), shim->stop());
}

Task<> run_in(const Path& folder, wire::RunTool tool, const std::string& input, int output,
              ToolResult& result) {
  std::vector<Fd> streams;
  co_await offload([&] {
    OwnedFolder::create(folder).keep();
    OwnedFolder::create(folder / "spool").keep();
    write_file(folder / "input", input);
    streams.push_back(open_file(folder / "input", O_RDONLY));
    streams.push_back(duplicate(output));
    streams.push_back(open_file(folder / "errors", O_WRONLY | O_CREAT | O_APPEND));
  });
  tool.mounts.push_back({folder / "spool", std::string(wire::kImagerSpool), true});
  co_await call_shim(folder, tool, std::move(streams), result.exit);
  if (result.exit.oom_killed) fail(Code::too_large, "it needs too much memory to unpack");
  result.errors = co_await offload([&] { return read_file(folder / "errors", kMaxErrorBytes); });
}

// The imager must not be able to pass for the daemon, and say that a key is bad.
Code sanitized_code(Code code) {
  constexpr std::array kCodes{Code::invalid_request, Code::user_not_found, Code::file_not_found,
                              Code::file_error,      Code::too_large,      Code::disk_full};
  return std::ranges::count(kCodes, code) > 0 ? code : Code::image_invalid;
}

}  // namespace

Task<ToolResult> run_jailed(Path scratch, wire::RunTool tool, std::string input, int output) {
  const Path folder = scratch / random_id();
  ToolResult result;
  co_await finally(run_in(folder, std::move(tool), input, output, result),
                   offload([&] { remove_tree(folder); }));
  co_return result;
}

void create_tool_folder(const Path& folder) {
  fs::create_directory(folder);
  fs::permissions(folder, fs::perms(0755));
}

Fd create_tool_file(const Path& file) {
  Fd made = open_file(file, O_WRONLY | O_CREAT | O_EXCL);
  check(::fchmod(made.get(), 0444), "set the mode of {}", file.native());
  return made;
}

Task<wire::CopiedFiles> Imager::copy(wire::CopyFiles job, std::string output) const {
  job.max_bytes = max_bytes_;
  co_return decode<wire::CopiedFiles>(co_await run_call(wire::make_call(job), std::move(output), {}));
}

Task<NewImage> Imager::run_image_job(wire::Call call) const {
  const Path outputs = folder_ / random_id();
  co_await offload([&] { create_tool_folder(outputs); });
  NewImage image{decode<wire::WrittenImage>(
      co_await run_call(std::move(call), random_id(), {{outputs, std::string(wire::kImagerOutputs), true}}))};
  if (image.kept > kMostLayers || image.written > kMostLayers - image.kept ||
      image.kept + image.written == 0 || image.ends.size() > image.written)
    fail(Code::image_invalid, "airlock-imager made an impossible number of layers");
  co_await offload([&] {
    while (image.files.size() < image.written) {
      const Fd layer =
          open_untrusted_file(image.files.emplace_back(outputs / std::to_string(image.files.size())));
      check(::fchown(layer.get(), ::geteuid(), ::getegid()), "take a layer over from the imager");
      check(::fchmod(layer.get(), 0444), "set the mode of a layer");
    }
  });
  co_return image;
}

Task<std::string> Imager::run_call(wire::Call call, std::string output,
                                   std::vector<wire::ToolMount> mounts) const {
  mounts.push_back({folder_, std::string(wire::kImagerInputs)});
  const Fd file = co_await offload([&] { return create_tool_file(folder_ / output); });
  const wire::RunTool tool{.program = vm::companion_program("airlock-imager"),
                           .mounts = std::move(mounts),
                           // An image also has metadata, and pads its files.
                           .file_bytes = max_bytes_ + (16 * kGiB)};
  const ToolResult result = co_await run_jailed(scratch_, tool, encode(call), file.get());
  if (result.exit.code == 0) co_return result.errors;
  if (!result.errors.starts_with('{'))
    fail(Code::internal, "airlock-imager exited with status {}: {}", result.exit.code,
         quote(trim(result.errors)));
  const auto failure = decode<wire::Failure>(result.errors);
  throw Error(sanitized_code(failure.code), printable(failure.message.substr(0, 4096)));
}

}  // namespace airlock::service
