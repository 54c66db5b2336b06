#include "imager/layer.h"

#include <algorithm>
#include <climits>

#include <archive_entry.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "imager/archive_reader.h"
#include "imager/erofs.h"

namespace airlock::imager {
namespace {

std::string_view text_or_empty(const char* text) { return text != nullptr ? text : ""; }

// Whether a path, taken from the root, ever leaves it.
bool climbs_out(std::string_view path) {
  size_t depth = 0;
  for (const auto name : split(path, '/')) {
    if (name == ".." && depth-- == 0) return true;
    if (name != ".." && name != "." && !name.empty()) ++depth;
  }
  return false;
}

// The overlay would obey its own attributes, and a label is the business of the host that runs the file.
bool is_kept_xattr(std::string_view name) {
  return erofs::xattr_prefix_of(name) != nullptr && !name.starts_with("trusted.overlay.") &&
         name != "security.selinux";
}

class LayerReader {
 public:
  LayerReader(Tree& tree, std::string_view tar, TarKind kind, Budget& budget)
      : tree_(tree),
        tar_(tar),
        kind_(kind),
        budget_(budget),
        reader_(tar, ArchiveReader::Expect::plain_tar) {}

  void run() {
    tree_.begin_layer();
    while (archive_entry* entry = reader_.next_entry()) apply(entry);
  }

 private:
  Place place_of(std::string_view name) const {
    if (name.empty() || climbs_out(name))
      fail(Code::image_invalid, "the path {} points outside the image", quote(name));
    return tree_.resolve(name, Tree::LastLink::keep);
  }

  void apply(archive_entry* entry) {
    const std::string_view name = text_or_empty(archive_entry_pathname(entry));
    const Place place = place_of(name);
    budget_.spend_on_entry(archive_entry_size(entry));
    if (kind_ != TarKind::files && apply_whiteout(place)) return;
    const char* original = archive_entry_hardlink(entry);
    auto node = original != nullptr ? find_original(name, original) : read_node(name, entry);
    if (node->is_whiteout()) return tree_.erase(place);
    tree_.put(place, std::move(node));
  }

  bool apply_whiteout(Place place) {
    const auto mark =
        std::ranges::find_if(place, [](const auto& name) { return name.starts_with(kWhiteoutPrefix); });
    if (mark == place.end()) return false;
    // AUFS kept its own books in such folders.
    if (mark + 1 != place.end()) return true;
    const bool opaque = place.back() == kOpaqueWhiteout;
    opaque ? place.pop_back() : void(place.back().erase(0, kWhiteoutPrefix.size()));
    if (!opaque && (place.back().empty() || place.back() == "." || place.back() == ".."))
      fail(Code::image_invalid, "a whiteout (a deletion marker) names no file to delete: its target is {}",
           quote(path_text(place)));
    tree_.hide_earlier(place, opaque);
    return true;
  }

  std::shared_ptr<Node> find_original(std::string_view name, std::string_view original) const {
    if (climbs_out(original))
      fail(Code::image_invalid, "the hard link {} points outside the image, to {}", quote(name),
           quote(original));
    auto node = tree_.find(place_of(original));
    if (!node || node->is_folder()) {
      fail(Code::image_invalid, "the hard link {} points to {}, which is no file of the image", quote(name),
           quote(original));
    }
    return node;
  }

  std::shared_ptr<Node> read_node(std::string_view name, archive_entry* entry) {
    const auto is_id = [](la_int64_t id) { return id >= 0 && id < UINT32_MAX; };
    if (!is_id(archive_entry_uid(entry)) || !is_id(archive_entry_gid(entry)))
      fail(Code::image_invalid, "{} has an impossible owner: its uid or gid is out of range", quote(name));
    auto node = std::make_shared<Node>(Node{metadata_of(entry)});
    node->mode &= S_IFMT | 07777;
    std::erase_if(node->xattrs, [](const auto& xattr) { return !is_kept_xattr(xattr.first); });
    if (S_ISREG(node->mode)) {
      read_content(name, entry, *node);
    } else if (S_ISLNK(node->mode)) {
      node->mode |= 0777;
      node->link_target = text_or_empty(archive_entry_symlink(entry));
      if (node->link_target.empty() || node->link_target.size() >= PATH_MAX)
        fail(Code::image_invalid, "the link {} has an impossible target, which is empty or too long",
             quote(name));
    } else if (S_ISCHR(node->mode) || S_ISBLK(node->mode)) {
      node->device = archive_entry_rdev(entry);
    } else if (!node->is_folder() && !S_ISFIFO(node->mode)) {
      fail(Code::image_invalid, "{} has an unknown file type", quote(name));
    }
    return node;
  }

  void read_content(std::string_view name, archive_entry* entry, Node& node) {
    node.size = archive_entry_size(entry);
    uint64_t end = 0;
    while (const auto piece = reader_.next_piece()) {
      if (piece->bytes.empty()) continue;
      // libarchive hands out the memory that it was given, and copies only to fill up a block that is short.
      if (std::less()(piece->bytes.begin(), tar_.begin()) || std::less()(tar_.end(), piece->bytes.end()))
        fail(Code::image_invalid, "it is cut off, in {}", quote(name));
      if (piece->offset < end || piece->offset > node.size || piece->bytes.size() > node.size - piece->offset)
        fail(Code::image_invalid, "the sparse file {} has parts that overlap, or lie past its end",
             quote(name));
      end = piece->offset + piece->bytes.size();
      node.content.push_back(*piece);
    }
  }

  Tree& tree_;
  std::string_view tar_;
  TarKind kind_;
  Budget& budget_;
  ArchiveReader reader_;
};

}  // namespace

void Budget::spend(uint64_t& spent, uint64_t bytes) const {
  if (bytes > max_bytes_ - spent) {
    fail(Code::too_large, "it unpacks to more than {}, the limit that airlock serve --max-image-size sets",
         format_mib(max_bytes_ / kMiB));
  }
  spent += bytes;
}

void Budget::spend_on_entry(uint64_t bytes) { spend(content_bytes_, bytes); }

void Budget::spend_on_spool(uint64_t bytes) { spend(spool_bytes_, bytes); }

void apply_tar(Tree& tree, std::string_view tar, TarKind kind, Budget& budget) {
  if (!tar.empty()) LayerReader(tree, tar, kind, budget).run();
}

}  // namespace airlock::imager
