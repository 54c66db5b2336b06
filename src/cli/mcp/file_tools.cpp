#include <algorithm>

#include "base/units.h"
#include "cli/mcp/tools.h"
#include "cli/ui/output.h"

namespace airlock::cli::mcp {
namespace {

constexpr size_t kMaxFileBytes = 16 * kMiB;
// Model APIs take 5 MB, in base64.
constexpr size_t kMaxImageBytes = 3'750'000;

struct ReadArguments {
  std::string sandbox = kFirstSandbox;
  std::string path;
  uint32_t start_line = 1;
  uint32_t max_lines = UINT32_MAX;
};
BOOST_DESCRIBE_STRUCT(ReadArguments, (), (sandbox, path, start_line, max_lines))

struct WriteArguments {
  std::string sandbox = kFirstSandbox;
  std::string path, content;
};
BOOST_DESCRIBE_STRUCT(WriteArguments, (), (sandbox, path, content))

struct EditArguments {
  std::string sandbox = kFirstSandbox;
  std::string path, old_text, new_text;
  bool replace_all = false;
};
BOOST_DESCRIBE_STRUCT(EditArguments, (), (sandbox, path, old_text, new_text, replace_all))

struct ListArguments {
  std::string sandbox = kFirstSandbox;
  std::string path = ".";
  uint32_t depth = 1;
};
BOOST_DESCRIBE_STRUCT(ListArguments, (), (sandbox, path, depth))

std::string try_download(const SandboxRef& place, const std::string& path) {
  client::Response reply = place.client.open(api::kReadFile(place.id).with({path}));
  std::string content;
  for (auto piece = reply.read(); !piece.empty(); piece = reply.read()) {
    content += piece;
    if (content.size() > kMaxFileBytes)
      fail(Code::too_large, "{} has more than {} MiB: work on it with run_command", quote(path),
           kMaxFileBytes / kMiB);
  }
  return content;
}

std::string download(const SandboxRef& place, const std::string& path) {
  return retrying(place.client, [&] { return try_download(place, path); });
}

void upload(const SandboxRef& place, const std::string& path, std::string_view content) {
  retrying(place.client, [&] {
    place.client.upload(api::kWriteFile(place.id).with({path, place.user}), [&](const ByteSink& sink) {
      if (!content.empty()) sink(content);
    });
  });
}

std::optional<std::string_view> image_type_of(std::string_view content) {
  if (content.starts_with("\x89PNG\r\n")) return "image/png";
  if (content.starts_with("\xff\xd8\xff")) return "image/jpeg";
  if (content.starts_with("GIF87a") || content.starts_with("GIF89a")) return "image/gif";
  if (content.starts_with("RIFF") && content.size() > 12 && content.substr(8, 4) == "WEBP")
    return "image/webp";
  return std::nullopt;
}

std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, std::min(text.find('\n'), text.size()) + 1);
  text.remove_prefix(line.size());
  return line;
}

std::string lines_of(std::string_view rest, uint64_t first, uint64_t most) {
  uint64_t number = 1;
  for (; number < first && !rest.empty(); ++number) take_line(rest);
  if (rest.empty())
    return number == 1 ? "[the file is empty]" : fmt::format("[the file has only {} lines]", number - 1);
  std::string text;
  for (; !rest.empty(); ++number) {
    const std::string_view line = take_line(rest);
    if (!text.empty() && (text.size() + line.size() > kResultBytes || number - first >= most))
      return fmt::format("{}[there is more: call read_file with start_line {}]", text, number);
    text += line.substr(0, kResultBytes);
    if (line.size() > kResultBytes)
      text += fmt::format("\n[line {} is cut here: read the rest of it with run_command]\n", number);
  }
  return text;
}

size_t count_in(std::string_view text, std::string_view part) {
  size_t count = 0;
  for (size_t at = 0; (at = text.find(part, at)) != std::string_view::npos; ++at) ++count;
  return count;
}

}  // namespace

json::object read_file(Call& call) {
  const auto arguments = call.arguments<ReadArguments>();
  const std::string content = download(call.resources.find(arguments.sandbox), arguments.path);
  if (const auto type = image_type_of(content)) {
    if (content.size() > kMaxImageBytes)
      fail(Code::too_large, "the image has more than {} bytes: make a smaller copy", kMaxImageBytes);
    return {{"type", "image"}, {"mimeType", *type}, {"data", to_base64(content)}};
  }
  if (content.find('\0') != std::string::npos)
    fail(Code::invalid_request, "{} is neither UTF-8 text nor an image: look at it with run_command",
         quote(arguments.path));
  return text_block(lines_of(without_bom(content), std::max(arguments.start_line, 1U), arguments.max_lines));
}

json::object write_file(Call& call) {
  const auto arguments = call.arguments<WriteArguments>();
  const SandboxRef place = call.resources.find(arguments.sandbox);
  const std::scoped_lock lock(call.resources.editing);
  upload(place, arguments.path, arguments.content);
  return text_block(fmt::format("Wrote {} bytes", arguments.content.size()));
}

json::object edit_file(Call& call) {
  auto arguments = call.arguments<EditArguments>();
  if (arguments.old_text.empty())
    fail(Code::invalid_request, "old_text is empty: write_file makes a new file");
  const SandboxRef place = call.resources.find(arguments.sandbox);
  // A model often sends several edits to one file at once.
  const std::scoped_lock lock(call.resources.editing);
  std::string content = download(place, arguments.path);
  // A model does not see the ends of lines, so it writes them all alike.
  if (content.find('\n') != std::string::npos && count_in(content, "\r\n") == count_in(content, "\n")) {
    for (std::string* text : {&arguments.old_text, &arguments.new_text}) {
      replace_all(*text, "\r\n", "\n");
      replace_all(*text, "\n", "\r\n");
    }
  }
  const size_t count = count_in(content, arguments.old_text);
  if (count == 0)
    fail(Code::invalid_request, "old_text is not in the file; it must match exactly, spaces included");
  if (count > 1 && !arguments.replace_all)
    fail(Code::invalid_request, "old_text is in the file {} times: add what is around it, or set replace_all",
         count);
  if (count * arguments.new_text.size() > kMaxFileBytes)
    fail(Code::too_large, "the result would be too large");
  replace_all(content, arguments.old_text, arguments.new_text);
  upload(place, arguments.path, content);
  return text_block("Edited " + arguments.path);
}

json::object list_files(Call& call) {
  const auto arguments = call.arguments<ListArguments>();
  const SandboxRef place = call.resources.find(arguments.sandbox);
  const auto target = api::kListFolder(place.id).with({.path = arguments.path, .depth = arguments.depth});
  // Only the entries that are shown are parsed.
  const json::value reply = retrying(place.client, [&] { return place.client.open(target).read_json(); });
  const json::array& entries = reply.at("items").as_array();
  std::string text;
  for (size_t shown = 0; shown < entries.size(); ++shown) {
    if (text.size() > kResultBytes)
      return text_block(
          fmt::format("{}[{} more: list a narrower folder, or use find]", text, entries.size() - shown));
    const auto entry = client::parse_reply<api::FolderEntry>(entries[shown]);
    text += printable(entry.path);
    if (entry.link_target) {
      text += " -> " + printable(*entry.link_target) + "\n";
    } else {
      text += entry.type == FileType::folder ? "/\n" : fmt::format(" ({} bytes)\n", entry.size);
    }
  }
  return text_block(text.empty() ? "[the folder is empty]" : text);
}

}  // namespace airlock::cli::mcp
