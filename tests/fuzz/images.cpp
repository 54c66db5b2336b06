#include <sys/mman.h>

#include "base/os/files.h"
#include "imager/erofs.h"
#include "service/templates/builds/download.h"
#include "service/templates/builds/scope.h"
#include "targets.h"

namespace airlock::fuzz {
namespace {

constexpr uint64_t kMaxImageBytes = 1 << 20;

std::string image_of(const imager::Tree& tree) {
  const Fd file(::memfd_create("image", MFD_CLOEXEC));
  imager::erofs::write(tree.root(), file.get());
  return read_file(path_of(file.get()));
}

}  // namespace

// Whatever is accepted must survive a trip through an image.
void layer(std::string_view input) {
  imager::Tree tree;
  imager::Budget budget(kMaxImageBytes);
  for (const auto kind : {imager::TarKind::files, imager::TarKind::layer})
    apply_tar(tree, input, kind, budget);
  const std::string image = image_of(tree);
  imager::Tree again;
  imager::Budget ample(UINT64_MAX);
  try {
    imager::erofs::read(image, again, ample);
  } catch (const Error&) {
    require(false);
  }
  require(image_of(again) == image);
}

void dockerfile(std::string_view input) {
  const auto file = service::Dockerfile::parse(input);
  for (const auto& stage : file.stages) {
    require_supported(stage);
    service::Scope scope = service::Scope(file, {}).starting_from({});
    for (const auto& step : stage.steps) {
      scope.apply(step);
      if (step.keyword == "RUN") scope.run_step(step);
      if (step.keyword != "COPY" && step.keyword != "ADD") continue;
      const wire::CopyFiles job = scope.copy_step(step);
      require(job.destination.starts_with('/'));
      for (const auto& source : job.sources) {
        if (service::is_remote(source))
          require(service::Download::plan(source, step.option("checksum").value_or(""), false)
                      .path.starts_with("/download/"));
      }
    }
  }
}

}  // namespace airlock::fuzz
