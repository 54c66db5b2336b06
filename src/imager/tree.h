// A tree of files, in memory. An image's names are only ever looked up here and never given to the kernel, so
// none can lead outside, and owners and devices need no privilege. Content stays in the files that it came
// in.
#pragma once

#include <memory>
#include <vector>

#include "archive/tar.h"

namespace airlock::imager {

// A part of a file's content. What no piece covers is zeros.
struct Piece {
  uint64_t offset = 0;
  std::string_view bytes;
};

struct Node;

// Hard links are entries that share a node.
struct Entry {
  std::shared_ptr<Node> node;
  int layer = 0;  // The last one to touch it, or anything under it.
};

struct Node : FileMetadata {
  static std::shared_ptr<Node> folder();
  bool is_folder() const;
  // To an overlay, this device means that the name has been deleted.
  bool is_whiteout() const;
  // Throws too_large past `limit`.
  std::string text(size_t limit) const;

  std::vector<Piece> content;
  std::map<std::string, Entry> children;
};

// The names on the way from the root, none of which is a link but perhaps the last.
using Place = std::vector<std::string>;
std::string path_text(const Place& place);

// What an image must not have is thrown as image_invalid.
class Tree {
 public:
  enum class LastLink : uint8_t { keep, follow };

  // Follows links as a process whose root this is would. The place need not exist.
  Place resolve(std::string_view path, LastLink last) const;
  // Null if there is none.
  std::shared_ptr<Node> find(const Place& place) const;
  const Node& root() const { return *root_.node; }

  // Makes the folders on the way. A folder that is put on a folder keeps what that one holds.
  // Throws too_large once it has been given too many names.
  void put(const Place& place, std::shared_ptr<Node> node);
  void erase(const Place& place);

  void begin_layer() { ++layer_; }
  // Removes what earlier layers have put at a place, or with `keep_folder` only what they have put under it.
  void hide_earlier(const Place& place, bool keep_folder);

 private:
  void count_name();
  Node& make_parents(const Place& place);
  void hide_children(Node& folder) const;

  Entry root_{Node::folder()};
  int layer_ = 0;
  size_t names_ = 0;
};

}  // namespace airlock::imager
