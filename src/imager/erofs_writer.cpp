#include <algorithm>
#include <deque>
#include <unordered_map>

#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/error.h"
#include "base/text.h"
#include "imager/erofs.h"
#include "imager/erofs_format.h"

namespace airlock::imager::erofs {
namespace {

template <class Record>
std::string_view bytes_of(const Record& record) {
  return {reinterpret_cast<const char*>(&record), sizeof record};
}

uint8_t entry_type(mode_t mode) {
  constexpr std::array<mode_t, 7> kTypes{S_IFREG, S_IFDIR, S_IFCHR, S_IFBLK, S_IFIFO, S_IFSOCK, S_IFLNK};
  return std::ranges::find(kTypes, mode & S_IFMT) - kTypes.begin() + 1;
}

std::string encode_xattrs(const Node& node) {
  if (node.xattrs.empty()) return "";
  std::string bytes(kXattrHeaderBytes, '\0');
  for (const auto& [name, value] : node.xattrs) {
    const XattrPrefix& prefix = *xattr_prefix_of(name);
    const std::string rest = name.substr(prefix.text.size());
    if (name.size() > UINT8_MAX || value.size() > UINT16_MAX || bytes.size() > UINT16_MAX)
      fail(Code::image_invalid, "the extended attribute {} is too large", quote(name));
    const Xattr head{static_cast<uint8_t>(rest.size()), prefix.index, static_cast<uint16_t>(value.size())};
    bytes.append(bytes_of(head)).append(rest).append(value);
    bytes.resize(round_up(bytes.size(), 4));
  }
  return bytes;
}

// All inodes come first, a folder's side by side, so that a walk reads few blocks. Content follows.
class Writer {
 public:
  Writer(const Node& root, int file) : file_(file) {
    gather(root);
    lay_out();
  }

  void run() const {
    check(::ftruncate(file_, static_cast<off_t>(blocks_ * kBlockBytes)), "size the image");
    const Superblock superblock{.root = static_cast<uint16_t>(plans_.front().offset / kSlotBytes),
                                .inodes = plans_.size(),
                                .blocks = static_cast<uint32_t>(blocks_)};
    write_all_at(file_, bytes_of(superblock), kSuperblockOffset);
    for (const Plan& plan : plans_) write_node(plan);
  }

 private:
  struct Plan {
    const Node* node;
    const Plan* parent;
    Inode inode;
    uint64_t offset = 0;

    uint64_t tail_bytes() const { return inode.format == kTailInline ? inode.size % kBlockBytes : 0; }
  };

  void gather(const Node& root) {
    plans_.push_back({&root, nullptr});
    plans_.front().parent = &plans_.front();
    // It grows meanwhile.
    for (size_t next = 0; next < plans_.size(); ++next) {  // NOLINT(modernize-loop-convert)
      Plan& folder = plans_[next];
      if (folder.node->is_folder()) folder.inode.links = 2;
      for (const auto& [name, entry] : folder.node->children) {
        Plan*& plan = by_node_[entry.node.get()];
        if (plan == nullptr) plan = &plans_.emplace_back(Plan{entry.node.get(), &folder});
        ++(entry.node->is_folder() ? folder : *plan).inode.links;
      }
    }
  }

  void lay_out() {
    uint64_t offset = kSuperblockOffset + sizeof(Superblock);
    uint32_t serial = 0;
    for (Plan& plan : plans_) {
      const Node& node = *plan.node;
      Inode& inode = plan.inode;
      const uint64_t xattr_bytes = encode_xattrs(node).size();
      inode.xattr_count = xattr_bytes == 0 ? 0 : ((xattr_bytes - kXattrHeaderBytes) / 4) + 1;
      inode.mode = node.mode;
      inode.size = S_ISREG(node.mode) ? node.size : own_content(plan).size();
      inode.serial = ++serial;
      inode.uid = node.uid;
      inode.gid = node.gid;
      inode.modified = node.modified;
      const uint64_t tail = inode.size % kBlockBytes;
      if (tail > 0 && sizeof inode + xattr_bytes + tail <= kBlockBytes) inode.format = kTailInline;
      const uint64_t length = sizeof inode + xattr_bytes + plan.tail_bytes();
      if ((offset % kBlockBytes) + length > kBlockBytes) offset = round_up(offset, kBlockBytes);
      plan.offset = offset;
      offset = round_up(offset + length, kSlotBytes);
    }
    blocks_ = round_up(offset, kBlockBytes) / kBlockBytes;
    for (Plan& plan : plans_) {
      const dev_t device = plan.node->device;
      const uint64_t count = round_up(plan.inode.size - plan.tail_bytes(), kBlockBytes) / kBlockBytes;
      // The kernel's 32-bit form of a device's number.
      plan.inode.where =
          count > 0 ? blocks_
                    : (minor(device) & 0xff) | (major(device) << 8) | ((minor(device) & ~0xffU) << 12);
      blocks_ += count;
    }
    if (blocks_ > UINT32_MAX) fail(Code::too_large, "the image is too large for its format");
  }

  // That of a folder or a link. Its length is known before the inodes have their places.
  std::string own_content(const Plan& plan) const {
    if (!plan.node->is_folder()) return plan.node->link_target;
    std::vector<std::pair<std::string_view, const Plan*>> entries{{".", &plan}, {"..", plan.parent}};
    for (const auto& [name, entry] : plan.node->children)
      entries.emplace_back(name, by_node_.at(entry.node.get()));
    std::ranges::sort(entries);

    std::string bytes;
    for (std::span rest(entries); !rest.empty();) {
      size_t count = 0;
      for (size_t used = 0; count < rest.size(); ++count) {
        used += sizeof(FolderEntry) + rest[count].first.size();
        if (used > kBlockBytes) break;
      }
      bytes.resize(round_up(bytes.size(), kBlockBytes));
      std::string names;
      for (const auto& [name, target] : rest.first(count)) {
        const auto name_offset = static_cast<uint16_t>((count * sizeof(FolderEntry)) + names.size());
        bytes +=
            bytes_of(FolderEntry{target->offset / kSlotBytes, name_offset, entry_type(target->node->mode)});
        names += name;
      }
      bytes += names;
      rest = rest.subspan(count);
    }
    return bytes;
  }

  void write_node(const Plan& plan) const {
    const std::string own = own_content(plan);
    std::string record = std::string(bytes_of(plan.inode)) + encode_xattrs(*plan.node);
    const size_t tail_at = record.size();
    record.resize(tail_at + plan.tail_bytes());
    const uint64_t in_blocks = plan.inode.size - plan.tail_bytes();
    for (const auto& [offset, bytes] : own.empty() ? plan.node->content : std::vector<Piece>{{0, own}}) {
      const std::string_view head = bytes.substr(0, in_blocks - std::min(in_blocks, offset));
      const std::string_view tail = bytes.substr(head.size());
      write_all_at(file_, head, static_cast<off_t>((plan.inode.where * kBlockBytes) + offset));
      if (!tail.empty()) record.replace(tail_at + offset + head.size() - in_blocks, tail.size(), tail);
    }
    write_all_at(file_, record, static_cast<off_t>(plan.offset));
  }

  int file_;
  std::deque<Plan> plans_;
  std::unordered_map<const Node*, Plan*> by_node_;
  uint64_t blocks_ = 0;
};

}  // namespace

const XattrPrefix* xattr_prefix_of(std::string_view name) {
  const auto found = std::ranges::find_if(kXattrPrefixes, [&](const XattrPrefix& prefix) {
    return prefix.text.ends_with('.') ? name.starts_with(prefix.text) && name != prefix.text
                                      : name == prefix.text;
  });
  return found == kXattrPrefixes.end() ? nullptr : &*found;
}

void write(const Node& root, int file) { Writer(root, file).run(); }

}  // namespace airlock::imager::erofs
