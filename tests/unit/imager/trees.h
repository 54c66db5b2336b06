#pragma once

#include <sys/stat.h>

#include "archive/tar_writer.h"
#include "imager/layer.h"
#include "support.h"

namespace airlock::test {

// Each is "FOLDER/", "LINK -> TARGET", "LINK => ORIGINAL" for a hard link, or "FILE" or "FILE: CONTENT".
inline std::string tar_with(const std::vector<std::string>& entries) {
  std::string bytes;
  const ByteSink sink = [&](std::string_view piece) { bytes += piece; };
  TarWriter writer(sink, TarWriter::Format::pax);
  for (const auto& entry : entries) {
    if (const size_t at = entry.find(" -> "); at != std::string::npos) {
      writer.add(entry.substr(0, at), {.mode = S_IFLNK | 0777, .link_target = entry.substr(at + 4)});
    } else if (const size_t hard = entry.find(" => "); hard != std::string::npos) {
      writer.add_hard_link(entry.substr(0, hard), entry.substr(hard + 4), {.mode = S_IFREG});
    } else {
      const auto [name, content] = cut(entry, ':');
      const std::string_view text = content ? content->substr(1) : "";
      const mode_t mode = entry.ends_with('/') ? S_IFDIR | 0755 : S_IFREG | 0644;
      writer.add(std::string(name), {.mode = mode, .uid = 7, .size = text.size()});
      writer.write(text);
    }
  }
  writer.finish();
  return bytes;
}

// In the same notation, with hard links as files.
inline std::vector<std::string> listing_of(const imager::Node& folder, const std::string& prefix = "") {
  std::vector<std::string> lines;
  for (const auto& [name, entry] : folder.children) {
    const imager::Node& node = *entry.node;
    if (node.is_folder()) {
      lines.push_back(prefix + name + "/");
      std::ranges::move(listing_of(node, prefix + name + "/"), std::back_inserter(lines));
    } else {
      lines.push_back(prefix + name +
                      (S_ISLNK(node.mode) ? " -> " + node.link_target
                       : node.size > 0    ? ": " + node.text(1 << 20)
                                          : ""));
    }
  }
  return lines;
}

}  // namespace airlock::test
