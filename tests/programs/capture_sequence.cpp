// Capture, write, failed capture, write, capture, and once more; then restores each capture. It prints, as
// JSON, the checksums that the guest had at each capture and those that the restored guests have.
//
// It uses AIRLOCK_HOME, where no daemon may be running, AIRLOCK_ENGINE and AIRLOCK_FIRECRACKER.
#include <unistd.h>

#include "base/files.h"
#include "base/random.h"
#include "sandbox/instance.h"
#include "sandbox/kernels.h"

namespace airlock {
namespace {

using sandbox::Instance;

constexpr const char* kChecksums = "sync; echo 3 > /proc/sys/vm/drop_caches; md5sum /dev/shm/* /srv/*";

Task<std::string> shell(Instance& instance, std::string script) {
  const auto call = co_await instance.agent().connect();
  co_await call->begin(wire::StartCommand{.id = random_id(), .argv = {"sh", "-ec", script}, .follow = true});
  std::string output;
  vm::OutputEvent event;
  while ((event = co_await call->next_output()).kind != vm::OutputEvent::exit) output += event.bytes;
  if (event.status.exit_code != 0) fail(Code::internal, "{} failed: {}", script, output);
  co_return output;
}

// To memory and to the disk: a new file each, and over part of one that an earlier capture has.
Task<> write_data(Instance& instance, int round) {
  co_await shell(instance,
                 fmt::format("for d in /dev/shm /srv; do head -c 3000000 /dev/urandom > $d/{0}; "
                             "dd if=/dev/urandom of=$d/shared bs=64k count=4 seek={0} conv=notrunc; done",
                             round));
}

struct Run {
  Task<> capture(Instance& instance, std::string name) {
    expected[name] = co_await shell(instance, kChecksums);
    fs::create_directory(scratch.path() / name);
    co_await instance.capture(scratch.path() / name, Instance::AfterCapture::resume);
  }

  // Cloning the disk is the last step of the pause, so this fails after the VMM has used up its log of dirty
  // pages.
  Task<> fail_to_capture(Instance& instance) {
    fs::create_directories(scratch.path() / "failed" / vm::file::kDisk);
    const auto error =
        co_await attempt(instance.capture(scratch.path() / "failed", Instance::AfterCapture::resume));
    failure = error ? error->what() : "";
  }

  Task<> sequence(Instance& instance) {
    co_await write_data(instance, 1);
    co_await capture(instance, "first");
    co_await write_data(instance, 2);
    co_await fail_to_capture(instance);
    co_await write_data(instance, 3);
    co_await capture(instance, "after-failure");
    co_await write_data(instance, 4);
    co_await capture(instance, "next");
  }

  Task<> check_restored(Instance& instance, std::string name) {
    actual[name] = co_await shell(instance, kChecksums);
    if (name != "next") co_return;
    co_await write_data(instance, 5);
    co_await capture(instance, "grandchild");
  }

  Task<> run() {
    co_await sandbox::with_scratch_instance(host, boot, [this](Instance& guest) { return sequence(guest); });
    for (const char* name : {"first", "after-failure", "next", "grandchild"}) {
      co_await sandbox::with_scratch_instance(host, boot.restoring(scratch.path() / name),
                                              [&](Instance& guest) { return check_restored(guest, name); });
    }
  }

  sandbox::Host& host;
  sandbox::LaunchSpec boot;
  OwnedFolder scratch = OwnedFolder::temporary(host.layout.daemon_scratch());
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
    sandbox::Host host(
        store::Layout(environment_variable("AIRLOCK_HOME").value()),
        {.engine = {environment_variable("AIRLOCK_ENGINE"), environment_variable("AIRLOCK_FIRECRACKER")}});
    const std::string kernel = sandbox::current_kernel(host.catalog).value();
    const vm::Engine* engine = host.engines.known_choice(kernel).engine;
    if (engine == nullptr) fail(Code::wrong_state, "run airlock setup first");
    Run run{host,
            {.size = {1, 256, 256},
             .image = sandbox::find_template(host, store::kDefaultProject, store::kBaseTemplate).image,
             .kernel = kernel,
             .engine = engine}};
    run_loop(run.run());
    const json::object result{{"engine", engine->name()},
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
