// What can be done inside a sandbox. These calls run side by side; its lifecycle belongs to Service.
#pragma once

#include "sandbox/audit.h"
#include "sandbox/instance.h"

namespace airlock::sandbox {

// The front ends speak of these, and need not know that they are also what goes over the wire.
using vm::AsyncSource;
using vm::OutputEvent;
using wire::CommandExit;
using wire::CommandInfo;
using wire::FileInfo;
using wire::NetworkStatus;
using wire::ReadPath;
using wire::StartCommand;
using wire::StatPath;
using wire::TerminalSize;
using wire::WritePath;

// A stream from the guest. The Sandbox must be held for as long as it is used.
using Transfer = std::unique_ptr<vm::AgentCall>;
struct Attachment {
  CommandInfo command;
  Transfer output;
};

class Sandbox {
 public:
  Sandbox(store::SandboxRecord record, Path folder)
      : record_(std::move(record)), folder_(std::move(folder)) {}

  const store::SandboxRecord& record() const { return record_; }

  // Gives the command its id, and the sandbox's environment under its own.
  Task<Attachment> start_command(StartCommand request);
  Task<Attachment> read_output(std::string command, uint64_t offset, bool follow);
  Task<> write_input(std::string command, bool close, AsyncSource source);
  Task<> signal(std::string command, int number, bool descendants);
  Task<> close_output(std::string command, bool error_stream);
  Task<> resize(std::string command, TerminalSize size);
  Task<CommandInfo> command(std::string id);
  Task<std::vector<CommandInfo>> commands();

  Task<FileInfo> stat(StatPath request);
  Task<Transfer> read(ReadPath request);
  Task<> write(WritePath request, AsyncSource source);

  // Empty unless it is running.
  Task<std::optional<NetworkStatus>> network_status();
  AuditReader audit(int64_t offset) const;
  // Set once no more can happen in it.
  Event& ended() { return ended_; }

 private:
  friend class Service;
  vm::Agent& agent();

  store::SandboxRecord record_;
  Path folder_;
  AsyncMutex lifecycle_;
  // Kept after the guest has ended, since calls in flight refer to it.
  std::unique_ptr<Instance> instance_;
  Event ended_;
};

}  // namespace airlock::sandbox
