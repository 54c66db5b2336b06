#include "imager/image_writer.h"

#include <algorithm>
#include <numeric>
#include <unordered_set>

#include <sys/stat.h>

#include "base/os/files.h"
#include "imager/erofs.h"

namespace airlock::imager {
namespace {

using NodeSet = std::unordered_set<const Node*>;

// A tree changes its folders in place, but only ever replaces its other nodes.
Node copy_of_folders(const Node& folder) {
  Node copy = folder;
  for (auto& [name, entry] : copy.children) {
    if (entry.node->is_folder()) entry.node = std::make_shared<Node>(copy_of_folders(*entry.node));
  }
  return copy;
}

const Node* find_child(const Node* folder, const std::string& name) {
  if (folder == nullptr) return nullptr;
  const auto found = folder->children.find(name);
  return found == folder->children.end() ? nullptr : found->second.node.get();
}

// Gathers the files of `after` that `before` does not have under the same name.
void gather_new_files(const Node* before, const Node& after, NodeSet& files) {
  for (const auto& [name, entry] : after.children) {
    const Node* old = find_child(before, name);
    if (entry.node->is_folder()) {
      gather_new_files(old, *entry.node, files);
    } else if (old != entry.node.get()) {
      files.insert(entry.node.get());
    }
  }
}

bool has_same_metadata(const Node& a, const Node& b) {
  return std::tie(a.mode, a.uid, a.gid, a.modified, a.xattrs) ==
         std::tie(b.mode, b.uid, b.gid, b.modified, b.xattrs);
}

std::shared_ptr<Node> folder_difference(const Node* before, const Node& after, const NodeSet& new_files) {
  auto folder = std::make_shared<Node>(Node{static_cast<const FileMetadata&>(after)});
  for (const auto& [name, entry] : after.children) {
    if (new_files.contains(entry.node.get())) folder->children[name] = entry;
    if (!entry.node->is_folder()) continue;
    if (auto changed = folder_difference(find_child(before, name), *entry.node, new_files))
      folder->children[name] = {std::move(changed)};
  }
  if (before == nullptr) return folder;
  for (const auto& [name, entry] : before->children) {
    if (!after.children.contains(name))
      folder->children[name] = {std::make_shared<Node>(Node{{.mode = S_IFCHR}})};
  }
  return folder->children.empty() && has_same_metadata(*before, after) ? nullptr : folder;
}

// Null if there is none. A hard link cannot cross layers, so a file that has gained or lost a name comes with
// all its names.
std::shared_ptr<Node> difference(const Node* before, const Node& after) {
  NodeSet new_files;
  gather_new_files(before, after, new_files);
  if (before != nullptr) gather_new_files(&after, *before, new_files);
  return folder_difference(before, after, new_files);
}

bool holds_deleted_file(const Node& layer, const Node* last_state) {
  return std::ranges::any_of(layer.children, [&](const auto& child) {
    const Node& node = *child.second.node;
    const Node* now = find_child(last_state, child.first);
    return node.is_folder() ? holds_deleted_file(node, now)
                            : node.size > 0 && (now == nullptr || now->size == 0);
  });
}

}  // namespace

void ImageWriter::note_existing_layer(const Tree& tree) {
  if (existing_.size() < most_kept_) existing_.push_back(copy_of_folders(tree.root()));
}

void ImageWriter::note_boundary(const Tree& tree, size_t position) {
  boundaries_.emplace_back(position, copy_of_folders(tree.root()));
}

wire::WrittenImage ImageWriter::write(const Tree& tree, const Path& folder) const {
  wire::WrittenImage image;
  const Node* beneath = nullptr;
  for (const Node& state : existing_) {
    const auto layer = image.kept < public_layers_ ? nullptr : difference(beneath, state);
    if (layer && holds_deleted_file(*layer, &tree.root())) break;
    beneath = &state;
    ++image.kept;
  }
  const auto write_layer = [&](const Node& layer) {
    erofs::write(layer,
                 open_file(folder / std::to_string(image.written++), O_WRONLY | O_CREAT | O_EXCL).get());
  };
  for (const auto& [position, state] : boundaries_) {
    const auto layer = difference(beneath, state);
    if (!layer && !image.ends.empty()) image.ends.back() = position;
    if (!layer || holds_deleted_file(*layer, &tree.root())) continue;
    write_layer(*layer);
    image.ends.push_back(position);
    beneath = &state;
  }
  if (const auto layer = difference(beneath, tree.root())) write_layer(*layer);
  return image;
}

std::set<size_t> choose_boundaries(const std::vector<uint64_t>& sizes, size_t most_runs, size_t preferred) {
  std::vector<size_t> candidates(sizes.size());
  std::iota(candidates.begin(), candidates.end(), 1);
  std::ranges::sort(candidates, std::greater(), [&](size_t boundary) {
    return std::tuple(boundary == sizes.size(), boundary == preferred, sizes[boundary - 1],
                      sizes.size() - boundary);
  });
  candidates.resize(std::min(candidates.size(), most_runs));
  return {candidates.begin(), candidates.end()};
}

}  // namespace airlock::imager
