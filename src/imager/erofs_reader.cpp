#include <algorithm>
#include <cstring>
#include <unordered_map>

#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/error.h"
#include "base/text.h"
#include "imager/erofs.h"
#include "imager/erofs_format.h"

namespace airlock::imager::erofs {
namespace {

void require(bool is_sound) {
  if (!is_sound)
    fail(Code::image_invalid, "a template's image is damaged: import or build that template again");
}

std::string_view slice(std::string_view bytes, uint64_t offset, uint64_t count) {
  require(offset <= bytes.size() && count <= bytes.size() - offset);
  return bytes.substr(offset, count);
}

template <class Record>
Record record_at(std::string_view bytes, uint64_t offset) {
  Record record;
  std::memcpy(&record, std::to_address(slice(bytes, offset, sizeof record).begin()), sizeof record);
  return record;
}

void read_xattrs(std::string_view bytes, Node& node) {
  for (uint64_t at = kXattrHeaderBytes; at < bytes.size();) {
    const auto head = record_at<Xattr>(bytes, at);
    const auto prefix = std::ranges::find(kXattrPrefixes, head.prefix, &XattrPrefix::index);
    require(prefix != kXattrPrefixes.end());
    const std::string_view rest = slice(bytes, at + sizeof head, head.name_bytes + head.value_bytes);
    const std::string name = std::string(prefix->text).append(rest.substr(0, head.name_bytes));
    require(xattr_prefix_of(name) != nullptr);
    node.xattrs[name] = rest.substr(head.name_bytes);
    at = round_up(at + sizeof head + rest.size(), 4);
  }
}

class Reader {
 public:
  Reader(std::string_view image, Tree& tree, Budget& budget) : image_(image), tree_(tree), budget_(budget) {}

  void run() {
    const auto superblock = record_at<Superblock>(image_, kSuperblockOffset);
    require(superblock.magic == Superblock().magic && superblock.label == Superblock().label);
    visit(superblock.root);
  }

 private:
  void visit(uint64_t number) {
    std::shared_ptr<Node>& known = nodes_[number];
    require(!known || !known->is_folder());
    if (!known) known = read_node(number * kSlotBytes);
    const auto node = known;
    if (node->is_whiteout()) return tree_.erase(place_);
    const auto listing = node->is_folder() ? std::exchange(node->content, {}) : std::vector<Piece>();
    tree_.put(place_, node);
    for (const auto& piece : listing) {
      for (uint64_t at = 0; at < piece.bytes.size(); at += kBlockBytes)
        visit_block(piece.bytes.substr(at, kBlockBytes));
    }
  }

  void visit_block(std::string_view block) {
    const size_t count = record_at<FolderEntry>(block, 0).name_offset / sizeof(FolderEntry);
    for (size_t i = 0; i < count; ++i) {
      const auto entry = record_at<FolderEntry>(block, i * sizeof(FolderEntry));
      const size_t end = i + 1 < count
                             ? record_at<FolderEntry>(block, (i + 1) * sizeof(FolderEntry)).name_offset
                             : block.size();
      const std::string_view name =
          cut(slice(block, entry.name_offset, end - entry.name_offset), '\0').before;
      if (name == "." || name == "..") continue;
      place_.emplace_back(name);
      visit(entry.inode);
      place_.pop_back();
    }
  }

  std::shared_ptr<Node> read_node(uint64_t offset) {
    const auto inode = record_at<Inode>(image_, offset);
    require(inode.format == kBlocksOnly || inode.format == kTailInline);
    budget_.spend_on_entry(inode.size);
    auto node = std::make_shared<Node>(Node{{inode.mode, inode.uid, inode.gid, inode.modified, inode.size}});
    const uint64_t xattr_bytes =
        inode.xattr_count == 0 ? 0 : kXattrHeaderBytes + ((inode.xattr_count - 1) * 4);
    read_xattrs(slice(image_, offset + sizeof inode, xattr_bytes), *node);

    const uint64_t tail = inode.format == kTailInline ? inode.size % kBlockBytes : 0;
    if (inode.size > tail)
      node->content.push_back({0, slice(image_, inode.where * kBlockBytes, inode.size - tail)});
    if (tail > 0)
      node->content.push_back({inode.size - tail, slice(image_, offset + sizeof inode + xattr_bytes, tail)});
    if (S_ISLNK(inode.mode)) {
      node->link_target = node->text(kBlockBytes);
      node->content.clear();
    } else if (S_ISCHR(inode.mode) || S_ISBLK(inode.mode)) {
      node->device =
          makedev((inode.where >> 8) & 0xfff, (inode.where & 0xff) | ((inode.where >> 12) & ~0xffU));
    }
    if (!S_ISREG(inode.mode)) node->size = 0;
    return node;
  }

  std::string_view image_;
  Tree& tree_;
  Budget& budget_;
  Place place_;
  std::unordered_map<uint64_t, std::shared_ptr<Node>> nodes_;
};

}  // namespace

void read(std::string_view layer, Tree& tree, Budget& budget) { Reader(layer, tree, budget).run(); }

}  // namespace airlock::imager::erofs
