#include <sys/resource.h>
#include <unistd.h>

#include "base/units.h"
#include "imager/container_image.h"
#include "imager/copy.h"
#include "imager/erofs.h"
#include "imager/image_writer.h"

namespace airlock::imager {
namespace {

wire::WrittenImage perform(Workspace& workspace, const wire::ConvertImage& job) {
  return convert_container_image(workspace, job, wire::kImagerOutputs);
}

wire::WrittenImage perform(Workspace& workspace, const wire::MergeStack& job) {
  ImageWriter writer(kMostLayers - 1, job.public_layers);
  Tree tree;
  for (const auto& layer : job.stack.image) {
    erofs::read(workspace.read(layer), tree, workspace.budget());
    writer.note_existing_layer(tree);
  }
  for (const auto& layer : job.stack.layers)
    apply_tar(tree, workspace.decompress(workspace.read(layer)), TarKind::layer, workspace.budget());
  for (const auto& path : job.omitted) tree.erase(tree.resolve(path, Tree::LastLink::keep));
  return writer.write(tree, wire::kImagerOutputs);
}

wire::CopiedFiles perform(Workspace& workspace, const wire::CopyFiles& job) {
  return copy_files(workspace, job, [](std::string_view bytes) { write_all(STDOUT_FILENO, bytes); });
}

template <class Job>
std::string reply_to(const wire::Call& call) {
  const auto job = call.as<Job>();
  Workspace workspace(wire::kImagerInputs, wire::kImagerSpool, job.max_bytes);
  return encode(perform(workspace, job));
}

std::string answer(const wire::Call& call) {
  if (call.is<wire::ConvertImage>()) return reply_to<wire::ConvertImage>(call);
  if (call.is<wire::MergeStack>()) return reply_to<wire::MergeStack>(call);
  if (call.is<wire::CopyFiles>()) return reply_to<wire::CopyFiles>(call);
  call.unsupported();
}

}  // namespace
}  // namespace airlock::imager

int main() {
  using namespace airlock;
  if (::getpid() != 1) {
    report("airlock-imager is started by the Airlock daemon, in a jail");
    return 2;
  }
  try {
    // Not every host gives it a cgroup. What it maps does not count.
    const rlimit memory{4 * kGiB, 4 * kGiB};
    ::setrlimit(RLIMIT_DATA, &memory);
    report(imager::answer(decode<wire::Call>(read_all(STDIN_FILENO, 64 * kMiB))));
    return 0;
  } catch (const std::exception&) {
    const Error error = as_error(std::current_exception());
    report(encode(wire::Failure{error.code(), error.what()}));
    return 1;
  }
}
