// Runs the programs that handle images, each in a jail under a shim of its own.
#pragma once

#include "base/async/task.h"
#include "base/os/fd.h"
#include "wire/imager.h"
#include "wire/shim.h"

namespace airlock::service {

struct ToolResult {
  wire::ToolExit exit;
  std::string errors;  // Its standard error, which is untrusted.
};

// `scratch` is where the shim's folder is made. The tool can write to `wire::kImagerSpool`, which goes with
// it. `output` must stay open meanwhile.
Task<ToolResult> run_jailed(Path scratch, wire::RunTool tool, std::string input, int output);

// Makes a folder, and files in it, that a tool can read under its own uid. Both block.
void create_tool_folder(const Path& folder);
Fd create_tool_file(const Path& file);

struct NewImage : wire::WrittenImage {
  std::vector<Path> files;  // Those of the new layers.
};

class Imager {
 public:
  Imager(Path scratch, Path folder, uint64_t max_bytes)
      : scratch_(std::move(scratch)), folder_(std::move(folder)), max_bytes_(max_bytes) {}

  // It holds all the files that a job names.
  const Path& folder() const { return folder_; }
  uint64_t max_bytes() const { return max_bytes_; }

  // `output` is a new name in the folder.
  Task<wire::CopiedFiles> copy(wire::CopyFiles job, std::string output) const;
  template <class Job>
  Task<NewImage> write_image(Job job) const {
    job.max_bytes = max_bytes_;
    return run_image_job(wire::make_call(job));
  }

 private:
  Task<NewImage> run_image_job(wire::Call call) const;
  Task<std::string> run_call(wire::Call call, std::string output, std::vector<wire::ToolMount> mounts) const;

  Path scratch_;
  Path folder_;
  uint64_t max_bytes_;
};

}  // namespace airlock::service
