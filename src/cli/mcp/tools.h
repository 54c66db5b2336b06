// The tools of `airlock mcp`. tools.json describes them to the model.
#pragma once

#include "cli/mcp/session_resources.h"

namespace airlock::cli::mcp {

// The most text that one result has, besides its notes.
inline constexpr size_t kResultBytes = 24'000;

// One use of a tool, which the client can cancel from another thread.
class Call {
 public:
  Call(SessionResources& all, json::value arguments) : resources(all), arguments_(std::move(arguments)) {}

  template <class Arguments>
  Arguments arguments() const {
    return from_json<Arguments>(arguments_, UnknownFields::refuse);
  }
  // Runs `stop` when the call is cancelled, or now if it has been.
  void on_cancel(std::function<void()> stop);
  void cancel();
  bool is_cancelled();

  SessionResources& resources;

 private:
  json::value arguments_;
  std::mutex mutex_;
  std::function<void()> stop_;
  bool cancelled_ = false;
};

// Each returns one block of content. What it throws is shown to the model.
using Tool = json::object(Call&);
Tool run_command, read_output;
Tool read_file, write_file, edit_file, list_files;

json::object text_block(std::string_view text);
const json::array& tool_descriptions();
// Null if there is none.
Tool* find_tool(std::string_view name);

}  // namespace airlock::cli::mcp
