#include "guest/agent.h"

#include <csignal>

#include <sys/resource.h>
#include <unistd.h>

#include "base/sockets.h"
#include "guest/commands.h"
#include "guest/file_worker.h"
#include "guest/identity.h"

namespace airlock::guest {
namespace {

// The calls whose only reply is Done.
void perform(const wire::Call& call, Commands& commands) {
  if (call.is<wire::Awaken>()) {
    take_identity(call.as<wire::Awaken>());
    freeze_commands(false);
  } else if (call.is<wire::Freeze>()) {
    freeze_commands(true);
    ::sync();
  } else if (call.is<wire::Initialize>()) {
    initialize(call.as<wire::Initialize>());
  } else if (call.is<wire::SignalCommand>()) {
    const auto request = call.as<wire::SignalCommand>();
    commands.find(request.id)->signal(request.signal, request.descendants);
  } else if (call.is<wire::CloseOutput>()) {
    const auto request = call.as<wire::CloseOutput>();
    commands.find(request.id)->close_output(request.error_stream);
  } else if (call.is<wire::ResizeTerminal>()) {
    const auto request = call.as<wire::ResizeTerminal>();
    commands.find(request.id)->resize(request.size);
  } else {
    call.unsupported();
  }
}

Task<> dispatch(wire::Channel& channel, Commands& commands) {
  const wire::Call call = co_await channel.receive_call();
  if (call.is<wire::StartCommand>()) {
    co_await commands.start(channel, call.as<wire::StartCommand>());
  } else if (call.is<wire::ReadOutput>()) {
    co_await commands.read_output(channel, call.as<wire::ReadOutput>());
  } else if (call.is<wire::WriteInput>()) {
    const auto request = call.as<wire::WriteInput>();
    const auto command = commands.find(request.id);
    co_await command->receive_input(channel, request.close);
  } else if (call.is<wire::ListCommands>()) {
    co_await channel.send(commands.list());
  } else if (call.is<wire::GetCommand>()) {
    co_await channel.send(commands.find(call.as<wire::GetCommand>().id)->info());
  } else if (is_file_call(call)) {
    start_file_worker(call, channel.io().fd());
  } else {
    perform(call, commands);
    co_await channel.send(wire::Done{});
  }
}

Task<> serve_connection(Fd socket, Commands& commands) {
  wire::Channel channel(std::move(socket));
  co_await channel.answer(dispatch(channel, commands));
}

Task<> reap_forever(Commands& commands) {
  FdStream signals(open_signals({SIGCHLD}));
  for (;;) {
    commands.reap_children();
    co_await next_signal(signals);
  }
}

}  // namespace

Task<> serve(Fd listener) {
  ignore_sigpipe();
  const rlimit descriptors{.rlim_cur = 65536, .rlim_max = 1048576};
  check(::setrlimit(RLIMIT_NOFILE, &descriptors), "raise the descriptor limit");
  prepare_cgroups();

  Commands commands(co_await this_executor);
  TaskGroup tasks(co_await this_executor);
  tasks.spawn(reap_forever(commands));
  Pollable incoming(std::move(listener));
  for (;;) tasks.spawn(serve_connection(co_await accept_from(incoming), commands));
}

}  // namespace airlock::guest
