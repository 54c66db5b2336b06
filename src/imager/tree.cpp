#include "imager/tree.h"

#include <climits>

#include <sys/stat.h>

#include "base/error.h"
#include "base/text.h"

namespace airlock::imager {
namespace {

// As in Linux.
constexpr int kMaxLinksFollowed = 40;
// Each takes memory.
constexpr size_t kMaxNames = 2'000'000;

const Node* child_of(const Node* folder, const std::string& name) {
  if (folder == nullptr) return nullptr;
  const auto found = folder->children.find(name);
  return found == folder->children.end() ? nullptr : found->second.node.get();
}

Place parent_of(const Place& place) { return {place.begin(), place.end() - 1}; }

}  // namespace

std::shared_ptr<Node> Node::folder() { return std::make_shared<Node>(Node{{.mode = S_IFDIR | 0755}}); }

bool Node::is_folder() const { return S_ISDIR(mode); }

bool Node::is_whiteout() const { return S_ISCHR(mode) && device == 0; }

std::string Node::text(size_t limit) const {
  if (size > limit) fail(Code::too_large, "a file of {} bytes is too large to be read as text", size);
  std::string bytes(size, '\0');
  for (const auto& piece : content) bytes.replace(piece.offset, piece.bytes.size(), piece.bytes);
  return bytes;
}

std::string path_text(const Place& place) { return "/" + join(place, "/"); }

Place Tree::resolve(std::string_view path, LastLink last) const {
  std::vector<std::string_view> ahead;  // The next name is the last.
  const auto enqueue = [&](std::string_view text) {
    const auto names = split(text, '/');
    std::copy_if(names.rbegin(), names.rend(), std::back_inserter(ahead),
                 [](auto name) { return !name.empty() && name != "."; });
  };
  enqueue(path);
  Place place;
  std::vector<const Node*> nodes{&root()};
  for (int followed = 0; !ahead.empty();) {
    const std::string name(ahead.back());
    ahead.pop_back();
    const Node* node = child_of(nodes.back(), name);
    if (name == "..") {
      place.resize(std::max<size_t>(place.size(), 1) - 1);
    } else if (node != nullptr && S_ISLNK(node->mode) && (!ahead.empty() || last == LastLink::follow)) {
      if (++followed > kMaxLinksFollowed) fail(Code::image_invalid, "{} has a loop of links", quote(path));
      if (node->link_target.starts_with('/')) place.clear();
      enqueue(node->link_target);
    } else {
      place.push_back(name);
      nodes.push_back(node);
    }
    nodes.resize(place.size() + 1);
  }
  return place;
}

std::shared_ptr<Node> Tree::find(const Place& place) const {
  const Entry* entry = &root_;
  for (const auto& name : place) {
    const auto found = entry->node->children.find(name);
    if (found == entry->node->children.end()) return nullptr;
    entry = &found->second;
  }
  return entry->node;
}

void Tree::count_name() {
  if (++names_ > kMaxNames) fail(Code::too_large, "it has more than {} files", kMaxNames);
}

Node& Tree::make_parents(const Place& place) {
  size_t length = 0;
  for (const auto& name : place) {
    length += name.size() + 1;
    if (name.size() > NAME_MAX || length >= PATH_MAX)
      fail(Code::image_invalid, "the name {} is too long", quote(path_text(place)));
  }
  Node* folder = root_.node.get();
  for (const auto& name : std::span(place).first(place.size() - 1)) {
    Entry& entry = folder->children[name];
    if (!entry.node) {
      entry.node = Node::folder();
      count_name();
    }
    if (!entry.node->is_folder())
      fail(Code::image_invalid, "{} lies under {}, which is not a folder", quote(path_text(place)),
           quote(name));
    entry.layer = layer_;
    folder = entry.node.get();
  }
  return *folder;
}

void Tree::put(const Place& place, std::shared_ptr<Node> node) {
  if (place.empty() && !node->is_folder()) fail(Code::image_invalid, "the root must be a folder");
  count_name();
  Entry& entry = place.empty() ? root_ : make_parents(place).children[place.back()];
  if (entry.node && entry.node->is_folder() && node->is_folder())
    node->children = std::move(entry.node->children);
  entry = {std::move(node), layer_};
}

void Tree::erase(const Place& place) {
  if (const auto parent = place.empty() ? nullptr : find(parent_of(place)))
    parent->children.erase(place.back());
}

void Tree::hide_earlier(const Place& place, bool keep_folder) {
  const auto node = find(place);
  if (!node) return;
  if (keep_folder || find(parent_of(place))->children.at(place.back()).layer == layer_) {
    hide_children(*node);
  } else {
    erase(place);
  }
}

void Tree::hide_children(Node& folder) const {
  std::erase_if(folder.children, [&](const auto& child) { return child.second.layer != layer_; });
  for (const auto& [name, entry] : folder.children) hide_children(*entry.node);
}

}  // namespace airlock::imager
