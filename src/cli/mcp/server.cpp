// The Model Context Protocol over standard input and output: JSON-RPC, with one message on each line.
#include <algorithm>
#include <array>
#include <csignal>
#include <future>

#include <poll.h>
#include <unistd.h>

#include "base/async/stream.h"
#include "base/units.h"
#include "cli/mcp/tools.h"
#include "cli/ui/output.h"

namespace airlock::cli::mcp {
namespace {

// The newest is last. Tools, which are all that is served, work alike in each.
constexpr auto kVersions =
    std::to_array<std::string_view>({"2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"});
constexpr size_t kMaxLineBytes = 32 * kMiB;
constexpr size_t kMaxCalls = 64;
constexpr const char* kInstructions =
    "These tools work in a disposable Linux virtual machine, not on the user's computer. The user has set "
    "what its network can reach, and you cannot change that. Variables that hold keys have placeholders, "
    "which work "
    "as the real keys would. Take a snapshot before a risky step, and fork to try several ways at once.";

enum class RpcError : int16_t { parse = -32700, request = -32600, method = -32601, parameters = -32602 };

struct Parameters {
  std::string protocolVersion, name;
  json::value arguments, requestId;
};
BOOST_DESCRIBE_STRUCT(Parameters, (), (protocolVersion, name, arguments, requestId))

struct Message {
  json::value id;
  std::optional<std::string> method;
  std::optional<Parameters> params;
};
BOOST_DESCRIBE_STRUCT(Message, (), (id, method, params))

json::object greeting(const std::string& version) {
  return {{"protocolVersion",
           std::ranges::count(kVersions, version) > 0 ? std::string_view(version) : kVersions.back()},
          {"capabilities", {{"tools", json::object()}}},
          {"serverInfo", {{"name", "airlock"}, {"version", AIRLOCK_VERSION}}},
          {"instructions", kInstructions}};
}

// Without this, a missing text would pass for an empty one.
void check_required(const std::string& tool, const json::value& arguments) {
  const auto* const description = std::ranges::find_if(
      tool_descriptions(), [&](const auto& each) { return text_of(each, "name") == tool; });
  for (const auto& name : description->at("inputSchema").at("required").as_array()) {
    if (!arguments.is_object() || !arguments.get_object().contains(name.as_string()))
      fail(Code::invalid_request, "the argument '{}' is missing", std::string_view(name.as_string()));
  }
}

// The answers to the messages of one line. Those to a batch leave together, when the last has come.
struct Answers {
  bool is_batch = false;
  size_t awaited = 1;
  json::array items;
};

// A message that is yet to be answered. Each must be finished once.
struct Request {
  json::value id;
  std::shared_ptr<Answers> answers = std::make_shared<Answers>();
};

class Server {
 public:
  Server(const CreateOptions& sandbox, const McpOptions& options) : resources_(sandbox, options) {}

  // Until a signal comes, or the input has ended and all of it has been answered.
  void run() {
    const Fd signals = open_signals({SIGINT, SIGTERM, SIGHUP});
    std::array<pollfd, 2> watched{
        {{.fd = STDIN_FILENO, .events = POLLIN}, {.fd = signals.get(), .events = POLLIN}}};
    while (watched[1].revents == 0 && (watched[0].fd >= 0 || !running_.empty())) {
      ::poll(watched.data(), watched.size(), watched[0].fd >= 0 ? -1 : 20);
      std::erase_if(running_,
                    [](const Running& each) { return each.done.wait_for(0s) == std::future_status::ready; });
      if (watched[0].revents != 0 && !read_input()) watched[0].fd = -1;
    }

    for (const auto& each : running_) cancel(each);
    // Bringing work back waits for the daemon, until a signal says not to.
    const auto closing = std::async(std::launch::async, [this] { resources_.close(); });
    while (closing.wait_for(20ms) != std::future_status::ready) {
      if (::poll(&watched[1], 1, 0) > 0) stop_waiting_for_daemon();
    }
  }

 private:
  struct Running {
    json::value id;
    std::shared_ptr<Call> call;
    std::future<void> done;
  };

  bool read_input() {
    std::array<char, 64 * kKiB> buffer{};
    const size_t count = read_some(STDIN_FILENO, buffer);
    for (const char byte : count > 0 ? std::string_view(buffer.data(), count) : "\n") {
      if (byte == '\n') {
        handle(std::exchange(line_, ""));
      } else if (line_.size() <= kMaxLineBytes) {
        line_ += byte;
      }
    }
    return count > 0;
  }

  void handle(std::string_view line) {
    if (line.size() > kMaxLineBytes)
      return refuse({}, RpcError::request,
                    fmt::format("a message can be at most {} MiB long", kMaxLineBytes / kMiB));
    if (trim(without_bom(line)).empty()) return;
    json::value value;
    try {
      value = parse_json(without_bom(line));
    } catch (const Error& error) {
      return refuse({}, RpcError::parse, error.what());
    }
    const bool is_batch = value.is_array() && !value.get_array().empty();
    json::array messages = is_batch ? value.get_array() : json::array(1, value);
    const auto answers = std::make_shared<Answers>(Answers{is_batch, messages.size()});
    for (json::value& message : messages) {
      const Request request{message.is_object() ? message.get_object()["id"] : nullptr, answers};
      try {
        dispatch(request, from_json<Message>(message, UnknownFields::ignore));
      } catch (const FieldError& error) {
        refuse(request, RpcError::request, error.what());
      }
    }
  }

  void dispatch(const Request& request, const Message& message) {
    const Parameters parameters = message.params.value_or(Parameters());
    for (const auto& each : running_) {
      if (message.method == "notifications/cancelled" && each.id == parameters.requestId) cancel(each);
    }
    if (message.id.is_null() || !message.method) return finish(request, std::nullopt);
    if (message.method == "initialize") return send(request, "result", greeting(parameters.protocolVersion));
    if (message.method == "ping") return send(request, "result", {});
    if (message.method == "tools/list") return send(request, "result", {{"tools", tool_descriptions()}});
    if (message.method != "tools/call")
      return refuse(request, RpcError::method, "there is no method " + quote(*message.method));
    if (find_tool(parameters.name) == nullptr)
      return refuse(request, RpcError::parameters, "there is no tool " + quote(parameters.name));
    if (running_.size() == kMaxCalls)
      return refuse(request, RpcError::request, "too many calls are under way");
    const auto call = std::make_shared<Call>(
        resources_, parameters.arguments.is_null() ? json::object() : parameters.arguments);
    running_.push_back({message.id, call,
                        std::async(std::launch::async, &Server::use_tool, this, request, parameters, call)});
  }

  void use_tool(const Request& request, const Parameters& parameters, const std::shared_ptr<Call>& call) {
    json::object block;
    bool failed = false;
    try {
      check_required(parameters.name, parameters.arguments);
      block = find_tool(parameters.name)(*call);
    } catch (const std::exception&) {
      const Error error = as_error(std::current_exception());
      failed = true;
      block = text_block(error.code() == Code::sandbox_not_found
                             ? "that sandbox has gone: call remove on it, and begin again"
                             : error.what());
    }
    if (call->is_cancelled()) return finish(request, std::nullopt);
    send(request, "result", {{"content", json::array{std::move(block)}}, {"isError", failed}});
  }

  static void cancel(const Running& running) {
    try {
      running.call->cancel();
    } catch (const Error& error) {
      if (error.code() != Code::wrong_state) print_notice(error.what());
    }
  }

  void refuse(const Request& request, RpcError code, std::string_view message) {
    send(request, "error", {{"code", static_cast<int>(code)}, {"message", message}});
  }

  void send(const Request& request, std::string_view kind, json::object content) {
    finish(request, json::object{{"jsonrpc", "2.0"}, {"id", request.id}, {kind, std::move(content)}});
  }

  void finish(const Request& request, std::optional<json::object> answer) {
    const std::scoped_lock lock(writing_);
    Answers& answers = *request.answers;
    if (answer) answers.items.emplace_back(std::move(*answer));
    if (--answers.awaited > 0 || answers.items.empty()) return;
    write_all(STDOUT_FILENO,
              to_valid_utf8(answers.is_batch ? to_text(answers.items) : to_text(answers.items[0])) + "\n");
  }

  SessionResources resources_;
  std::mutex writing_;
  std::string line_;
  std::list<Running> running_;  // Last, so that its threads end first.
};

}  // namespace

void serve(const CreateOptions& sandbox, const McpOptions& options) {
  if (sandbox.own.policy == "-")
    fail(Code::invalid_request, "standard input carries the protocol here: give the policy as a file");
  Server(sandbox, options).run();
}

}  // namespace airlock::cli::mcp
