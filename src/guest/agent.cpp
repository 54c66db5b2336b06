#include "guest/agent.h"

#include <csignal>

#include <sys/resource.h>

#include "base/os/sockets.h"
#include "guest/commands/commands.h"
#include "guest/commands/environment.h"
#include "guest/files/build_layers.h"
#include "guest/files/file_worker.h"
#include "guest/files/watches.h"
#include "guest/ports.h"
#include "guest/system/connections.h"
#include "guest/system/identity.h"
#include "guest/system/page_map.h"
#include "guest/system/volumes.h"
#include "guest/usage.h"
#include "wire/machine_layout.h"

namespace airlock::guest {
namespace {

class Agent {
 public:
  Agent(Layers& layers, Network network, const Executor& executor)
      : layers_(layers),
        network_(std::move(network)),
        commands_(executor),
        watches_(executor),
        tasks_(executor) {}

  Task<> run() {
    share({});
    if_possible([&] { page_map_ = read_page_map(); });
    tasks_.spawn(reap_forever());
    Pollable incoming(std::move(network_.listener));
    for (;;) tasks_.spawn(serve_connection(co_await accept_from(incoming)));
  }

 private:
  Task<> reap_forever() {
    FdStream signals(open_signals({SIGCHLD}));
    for (;;) {
      commands_.reap_children();
      co_await next_signal(signals);
    }
  }

  Task<> serve_connection(Fd socket) {
    wire::Channel channel(std::move(socket));
    do {
      co_await channel.answer(dispatch(channel));
    } while (co_await channel.wait_for_next_call());
  }

  Task<> dispatch(wire::Channel& channel) {
    const wire::Call call = co_await channel.receive_call();
    if (call.is<wire::StartCommand>()) {
      auto request = call.as<wire::StartCommand>();
      if (request.shared_env && request.shared_env != shared_env_) share(*request.shared_env);
      co_await commands_.start(channel, std::move(request));
    } else if (call.is<wire::ReadOutput>()) {
      co_await commands_.read_output(channel, call.as<wire::ReadOutput>());
    } else if (call.is<wire::WriteInput>()) {
      const auto request = call.as<wire::WriteInput>();
      const auto command = commands_.find(request.id);
      co_await command->receive_input(channel, request);
    } else if (call.is<wire::ListCommands>()) {
      co_await channel.end_call(commands_.list(call.as<wire::ListCommands>().only_running));
    } else if (call.is<wire::GetCommand>()) {
      co_await channel.end_call(commands_.find(call.as<wire::GetCommand>().id)->info());
    } else if (call.is<wire::ReleaseReaders>()) {
      co_await channel.end_call(commands_.release_readers(call.as<wire::ReleaseReaders>()));
    } else if (call.is<wire::GetActivity>()) {
      co_await channel.end_call(commands_.activity());
    } else if (call.is<wire::MeasureResources>()) {
      co_await channel.end_call(co_await measure_resources());
    } else if (call.is<wire::DescribePages>()) {
      co_await channel.end_call(page_map_);
    } else if (call.is<wire::ReadWatch>()) {
      co_await channel.end_call(co_await watches_.read(call.as<wire::ReadWatch>()));
    } else if (call.is<wire::ConnectPort>()) {
      co_await forward_port(channel, call.as<wire::ConnectPort>().port);
    } else if (is_file_call(call)) {
      if (call.is<wire::ReadLayer>()) build_layers_.end();
      // Every capture begins with a flush, so guests that are restored from it have their spare cgroups.
      if (call.is<wire::Flush>()) commands_.tidy_up();
      start_file_worker(call, channel.io().fd(), layers_);
    } else {
      perform(call, channel.io().fd());
      co_await channel.end_call(wire::Done{});
    }
  }

  // The calls whose only reply is Done.
  void perform(const wire::Call& call, int socket) {
    if (call.is<wire::Resync>()) {
      resync(call.as<wire::Resync>(), socket);
    } else if (call.is<wire::Freeze>()) {
      write_all_at(freezer_.get(), "1", 0);
    } else if (call.is<wire::StartWatch>()) {
      watches_.start(call.as<wire::StartWatch>());
    } else if (call.is<wire::StopWatch>()) {
      watches_.stop(call.as<wire::StopWatch>().id);
    } else if (call.is<wire::BeginLayer>()) {
      build_layers_.begin(call.as<wire::BeginLayer>());
    } else if (call.is<wire::SignalCommand>()) {
      const auto request = call.as<wire::SignalCommand>();
      commands_.find(request.id)->signal(request.signal, request.descendants);
    } else if (call.is<wire::AcknowledgeOutput>()) {
      commands_.acknowledge(call.as<wire::AcknowledgeOutput>());
    } else if (call.is<wire::CloseOutput>()) {
      const auto request = call.as<wire::CloseOutput>();
      commands_.find(request.id)->close_output(request.error_stream);
    } else if (call.is<wire::ResizeTerminal>()) {
      const auto request = call.as<wire::ResizeTerminal>();
      commands_.find(request.id)->resize(request.size);
    } else {
      call.unsupported();
    }
  }

  void share(const StringMap& env) {
    // Root in the guest may have broken /dev, and must still be able to run the command that mends it.
    if (if_possible([&] { share_environment(env); })) shared_env_ = env;
  }

  void resync(wire::Resync request, int socket) {
    take_identity(request, last_awakening_, random_.get(), layers_.names.get());
    if (request.instance != last_awakening_.instance) {
      for (const auto& mount : request.mounts) mount_volume(layers_.drives, mount);
      abort_outside_connections(network_.control_connections.get(), wire::kControlLink.guest_address, socket);
      abort_outside_connections(network_.main_connections.get(), wire::kEgressLink.guest_address, socket);
    }
    // The readers in a copy are those of the original, and will not come back to it.
    if (request.hostname != last_awakening_.hostname) commands_.release_all_readers();
    last_awakening_ = std::move(request);
    write_all_at(freezer_.get(), "0", 0);
  }

  Layers& layers_;
  BuildLayers build_layers_{layers_};
  Network network_;
  // Opened once, so that a guest which has lost their paths can still be woken.
  Fd freezer_ = open_freezer();
  Fd random_ = open_file("/dev/urandom", O_WRONLY);
  wire::Resync last_awakening_;
  StringMap shared_env_;
  wire::PageMap page_map_;
  Commands commands_;
  Watches watches_;
  TaskGroup tasks_;
};

}  // namespace

Task<> serve(Layers& layers, Network network) {
  ignore_sigpipe();
  const rlimit descriptors{.rlim_cur = 65536, .rlim_max = 1048576};
  check(::setrlimit(RLIMIT_NOFILE, &descriptors), "raise the descriptor limit");
  prepare_cgroups();
  Agent agent(layers, std::move(network), co_await this_executor);
  co_await agent.run();
}

}  // namespace airlock::guest
