#include <sys/resource.h>
#include <unistd.h>

#include "base/units.h"
#include "imager/container_image.h"
#include "imager/copy.h"
#include "imager/erofs.h"

namespace airlock::imager {
namespace {

wire::ConvertedImage perform(Workspace& workspace, const wire::ConvertImage& job) {
  Tree tree;
  wire::ConvertedImage result{unpack_container_image(workspace, job.folder, tree)};
  erofs::write(tree, STDOUT_FILENO);
  return result;
}

wire::Done perform(Workspace& workspace, const wire::FlattenStack& job) {
  Tree tree = workspace.load(job.stack);
  for (const auto& path : job.omitted) tree.erase(tree.resolve(path, Tree::LastLink::keep));
  erofs::write(tree, STDOUT_FILENO);
  return {};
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
  if (call.is<wire::FlattenStack>()) return reply_to<wire::FlattenStack>(call);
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
