// Capture, write, failed capture, write, capture, and once more; then restores each capture. It prints, as
// JSON, the checksums that the guest had at each capture and those that the restored guests have.
//
// It uses AIRLOCK_HOME, where no daemon may be running, AIRLOCK_ENGINE and AIRLOCK_FIRECRACKER.
#include <unistd.h>

#include "base/os/files.h"
#include "base/os/process.h"
#include "base/random.h"
#include "node/node.h"
#include "node/real_backend.h"
#include "service/egress/authority.h"
#include "store/artifacts/local_artifacts.h"

namespace airlock {
namespace {

using node::Guest;

constexpr const char* kChecksums = "sync; echo 3 > /proc/sys/vm/drop_caches; md5sum /dev/shm/* /srv/*";

Task<std::string> shell(Guest& guest, std::string script) {
  const auto call = co_await guest.agent().connect();
  co_await call->begin(wire::StartCommand{.id = random_id(), .argv = {"sh", "-ec", script}, .follow = true});
  std::string output;
  vm::OutputEvent event;
  while ((event = co_await call->next_output()).kind != vm::OutputEvent::exit) output += event.bytes;
  if (event.status.exit_code != 0) fail(Code::internal, "{} failed: {}", script, output);
  co_return output;
}

// To memory and to the disk: a new file each, and over part of one that an earlier capture has.
Task<> write_data(Guest& guest, int round) {
  co_await shell(guest,
                 fmt::format("for d in /dev/shm /srv; do head -c 3000000 /dev/urandom > $d/{0}; "
                             "dd if=/dev/urandom of=$d/shared bs=64k count=4 seek={0} conv=notrunc; done",
                             round));
}

struct Run {
  Task<> capture(Guest& guest, std::string name) {
    expected[name] = co_await shell(guest, kChecksums);
    fs::create_directory(scratch.path() / name);
    co_await guest.capture({scratch.path() / name}, Guest::AfterCapture::resume);
  }

  // Cloning the disk is the last step of the pause, so this fails after the VMM has used up its log of dirty
  // pages.
  Task<> fail_to_capture(Guest& guest) {
    fs::create_directories(scratch.path() / "failed" / vm::file::kDisk);
    const auto error =
        co_await attempt(guest.capture({scratch.path() / "failed"}, Guest::AfterCapture::resume));
    failure = error ? error->what() : "";
  }

  Task<> sequence(Guest& guest) {
    co_await write_data(guest, 1);
    co_await capture(guest, "first");
    co_await write_data(guest, 2);
    co_await fail_to_capture(guest);
    co_await write_data(guest, 3);
    co_await capture(guest, "after-failure");
    co_await write_data(guest, 4);
    co_await capture(guest, "next");
  }

  Task<> check_restored(Guest& guest, std::string name) {
    actual[name] = co_await shell(guest, kChecksums);
    if (name != "next") co_return;
    co_await write_data(guest, 5);
    co_await capture(guest, "grandchild");
  }

  Task<> run() {
    boot = co_await node.boot_of({image}, {1, 256, 256});
    co_await node.with_scratch_guest(boot, [this](Guest& guest) { return sequence(guest); });
    for (const char* name : {"first", "after-failure", "next", "grandchild"}) {
      co_await node.with_scratch_guest(boot.restoring(scratch.path() / name),
                                       [&](Guest& guest) { return check_restored(guest, name); });
    }
  }

  node::Node& node;
  std::string image;
  node::LaunchSpec boot;
  OwnedFolder scratch = OwnedFolder::temporary(node.layout().daemon_scratch());
  StringMap expected;
  StringMap actual;
  std::string failure;
};

}  // namespace
}  // namespace airlock

int main() {
  using namespace airlock;
  try {
    ignore_sigpipe();
    const store::Layout layout(environment_variable("AIRLOCK_HOME").value());
    store::Catalog catalog(layout.catalog());
    store::LocalArtifacts artifacts(layout);
    const auto backend = node::make_real_backend();
    std::string image = catalog.find_template(kDefaultProject, kBaseTemplate).value().image;
    node::Node node(
        layout, *backend, catalog, artifacts,
        {.engine = {environment_variable("AIRLOCK_ENGINE"), environment_variable("AIRLOCK_FIRECRACKER")}},
        service::Authority(catalog, store::Vault(layout.keys())).root(), [&] { return image; });
    Run run{node, image};
    run_loop(run.run());
    const json::object result{{"engine", run.boot.engine->name()},
                              {"failure", run.failure},
                              {"expected", to_json(run.expected)},
                              {"actual", to_json(run.actual)}};
    write_all(STDOUT_FILENO, to_text(result));
    return 0;
  } catch (const std::exception& error) {
    report(error.what());
    return 1;
  }
}
