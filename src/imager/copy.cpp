#include "imager/copy.h"

#include <algorithm>
#include <list>
#include <set>

#include <fnmatch.h>
#include <sys/stat.h>

#include "archive/ignore_file.h"
#include "archive/tar_writer.h"
#include "base/clock.h"
#include "base/digest.h"
#include "base/os/accounts.h"
#include "base/os/file_mode.h"
#include "base/units.h"
#include "imager/archive_reader.h"

namespace airlock::imager {
namespace {

using LastLink = Tree::LastLink;

struct Source {
  Path name;  // What it is called in the destination, and what the patterns of --exclude are matched with.
  const Node* node;
  bool keeps_owners;
  Path path;  // Where it was found.
};

void add_folders_under(const Node& folder, const Path& path, std::set<Path>& paths) {
  if (!paths.insert(path).second) return;
  for (const auto& [name, entry] : folder.children) {
    if (entry.node->is_folder()) add_folders_under(*entry.node, path / name, paths);
  }
}

// With `any_depth`, "**" stands for any number of folders.
std::set<Path> paths_matching(const Tree& tree, const Path& pattern, bool any_depth) {
  std::set<Path> paths{"/"};
  for (const Path& part : pattern.relative_path()) {
    std::set<Path> longer;
    for (const Path& path : paths) {
      const auto folder = tree.find(tree.resolve(path.native(), LastLink::follow));
      if (!folder || !folder->is_folder()) continue;
      if (any_depth && part == "**") {
        add_folders_under(*folder, path, longer);
        continue;
      }
      for (const auto& [name, entry] : folder->children) {
        if (name == part || ::fnmatch(part.c_str(), name.c_str(), 0) == 0) longer.insert(path / name);
      }
    }
    if (!part.empty()) paths = std::move(longer);
  }
  return paths;
}

// For --parents: the path of a match, without the folders that come before the pattern's "/./".
Path kept_path(const Path& match, const std::string& pattern) {
  const size_t pivot = pattern.find("/./");
  const Path dropped =
      (Path("/") / pattern.substr(0, pivot != std::string::npos ? pivot : 0)).lexically_normal();
  auto levels =
      std::ranges::count_if(dropped.relative_path(), [](const Path& name) { return !name.empty(); });
  Path kept;
  for (const Path& name : match.relative_path()) {
    if (!name.empty() && levels-- <= 0) kept /= name;
  }
  return kept;
}

bool is_archive(std::string_view bytes) {
  try {
    return ArchiveReader(bytes, ArchiveReader::Expect::any_tar).next_entry() != nullptr;
  } catch (const Error&) {
    return false;
  }
}

class Copier {
 public:
  Copier(Workspace& workspace, const wire::CopyFiles& job, const ByteSink& sink)
      : workspace_(workspace),
        job_(job),
        from_(workspace.load(job.from, job.from_context ? TarKind::files : TarKind::layer)),
        onto_(workspace.load(job.onto)),
        excluded_(join(job.excluded, "\n")),
        layer_(sink, TarWriter::Format::pax) {}

  wire::CopiedFiles run() {
    const bool is_workdir = job_.sources.empty() && job_.documents.empty();
    try {
      if (job_.owner) find_owner(*job_.owner);
    } catch (const Error& error) {
      // A USER may come before its account does.
      if (!is_workdir || error.code() != Code::user_not_found) throw;
    }
    const Place destination = onto_.resolve(job_.destination, LastLink::follow);
    if (is_workdir) make_folders(destination);
    const auto sources = gather();
    const auto existing = onto_.find(destination);
    const bool into_folder =
        job_.keep_parents || job_.destination.ends_with('/') || (existing && existing->is_folder());
    if (!into_folder && sources.size() > 1 && !sources.front().node->is_folder())
      fail(Code::invalid_request, "several sources need a destination that ends in '/'");
    for (const auto& source : sources) {
      Place place = destination;
      if (source.node->is_folder() && (!job_.keep_parents || source.name.empty())) {
        make_folders(place);
        copy_children({"", source.node, source.keeps_owners}, place);
        continue;
      }
      if (excluded_.judge(source.name.native()) == Packing::skip) continue;
      if (job_.keep_parents) copy_parents(source, destination);
      if (into_folder) place = onto_.resolve((path_text(place) / source.name).native(), LastLink::keep);
      make_folders({place.begin(), place.end() - 1});
      copy(source, place);
    }
    layer_.finish();
    return {entries_, fingerprint_.hex()};
  }

 private:
  // With no group, Docker takes the user's own from /etc/passwd, or the same number if a number was given.
  void find_owner(std::string_view owner) {
    const auto text_of = [&](const char* path) {
      const auto file = onto_.find(onto_.resolve(path, LastLink::follow));
      return file ? file->text(16 * kMiB) : "";
    };
    const std::string passwd = text_of("/etc/passwd");
    const std::string group_file = text_of("/etc/group");
    const auto users = AccountTable::users(passwd);
    const auto [user, group] = cut(owner, ':');
    const auto* row = parse_integer<id_t>(user) ? nullptr : users.find(user);
    uid_ = users.id_of(user);
    gid_ = AccountTable::groups(group_file).id_of(group.value_or(row != nullptr ? (*row)[3] : user));
  }

  std::vector<Source> gather() {
    std::vector<Source> sources;
    for (const auto& pattern : job_.sources) {
      const Path path = (Path("/") / pattern).lexically_normal();
      const bool is_wild = pattern.find_first_of("*?[") != std::string::npos;
      for (const Path& match : is_wild ? paths_matching(from_, path, job_.keep_parents) : std::set{path}) {
        const auto node =
            from_.find(from_.resolve(match.native(), job_.keep_parents ? LastLink::keep : LastLink::follow));
        if (!node) {
          fail(Code::file_not_found, "{} is not in {}", quote(is_wild ? match.native() : pattern),
               job_.from_context ? "the build's folder, or .dockerignore leaves it out"
                                 : "that stage or image");
        }
        if (job_.sha256) require_checksum(*node, *job_.sha256);
        const Node* unpacked = job_.unpack_archives && S_ISREG(node->mode) ? unpack(*node) : nullptr;
        sources.push_back(
            {job_.keep_parents ? kept_path(match, pattern)
                               : (match.has_filename() ? match : match.parent_path()).filename(),
             unpacked != nullptr ? unpacked : node.get(), unpacked != nullptr || !job_.from_context,
             match.has_filename() ? match : match.parent_path()});
      }
    }
    for (const auto& [name, text] : job_.documents) {
      const FileMetadata metadata{.mode = S_IFREG | 0644, .modified = now_ms() / 1000, .size = text.size()};
      sources.push_back({name, &documents_.emplace_back(Node{metadata, {{0, text}}}), false});
    }
    return sources;
  }

  static void require_checksum(const Node& file, const std::string& expected) {
    Sha256 digest;
    for (const auto& piece : file.content) digest.add(piece.bytes);
    if (const std::string actual = digest.hex(); actual != expected)
      fail(Code::build_failed, "the download has the checksum sha256:{}, and should have sha256:{}", actual,
           expected);
  }

  // Null unless the file is a tar archive, whatever its name.
  const Node* unpack(const Node& file) {
    if (file.content.size() != 1 || !is_archive(file.content[0].bytes)) return nullptr;
    Tree& tree = archives_.emplace_back();
    apply_tar(tree, workspace_.decompress(file.content[0].bytes), TarKind::files, workspace_.budget());
    return &tree.root();
  }

  void make_folders(const Place& place) {
    for (size_t depth = 1; depth <= place.size(); ++depth) {
      const Place way(place.begin(), place.begin() + static_cast<ptrdiff_t>(depth));
      const auto existing = onto_.find(way);
      if (!existing)
        add(way, {.mode = S_IFDIR | 0755, .uid = uid_, .gid = gid_, .modified = now_ms() / 1000});
      if (existing && !existing->is_folder())
        fail(Code::file_error, "{} is not a folder", quote(path_text(way)));
    }
  }

  // Those of the folders above a source that the destination lacks, with their modes and owners.
  void copy_parents(const Source& source, const Place& destination) {
    make_folders(destination);
    std::vector<std::pair<Path, Path>> folders;
    for (Path name = source.name, path = source.path; name.has_parent_path();)
      folders.emplace_back(name = name.parent_path(), path = path.parent_path());
    std::ranges::reverse(folders);
    for (const auto& [name, path] : folders) {
      const Place place = onto_.resolve((path_text(destination) / name).native(), LastLink::follow);
      const auto original = from_.find(from_.resolve(path.native(), LastLink::follow));
      if (original && !onto_.find(place))
        add(place, metadata_for({name, original.get(), source.keeps_owners}));
    }
  }

  FileMetadata metadata_for(const Source& source) const {
    FileMetadata metadata = *source.node;
    if (job_.owner || !source.keeps_owners) std::tie(metadata.uid, metadata.gid) = std::pair(uid_, gid_);
    if (job_.mode && !S_ISLNK(metadata.mode)) metadata.mode = changed_mode(metadata.mode, *job_.mode);
    return metadata;
  }

  void copy_children(const Source& folder, Place place) {
    place.emplace_back();
    for (const auto& [name, entry] : folder.node->children) {
      place.back() = name;
      const Source child{folder.name / name, entry.node.get(), folder.keeps_owners};
      const Packing packing = excluded_.judge(child.name.native());
      if (packing == Packing::search) copy_children(child, onto_.resolve(path_text(place), LastLink::follow));
      if (packing != Packing::keep) continue;
      // Its folder may have been excluded.
      if (!job_.excluded.empty()) make_folders({place.begin(), place.end() - 1});
      copy(child, place);
    }
  }

  void copy(const Source& source, Place place) {
    const Node& node = *source.node;
    const FileMetadata metadata = metadata_for(source);
    if (node.is_folder()) {
      place = onto_.resolve(path_text(place), LastLink::follow);
      if (place.empty()) return copy_children(source, place);
      make_folders({place.begin(), place.end() - 1});
    }
    if (const auto existing = onto_.find(place); existing && existing->is_folder() != node.is_folder()) {
      fail(Code::file_error, "cannot copy a {} onto {}, which is {} folder",
           node.is_folder() ? "folder" : "file", quote(path_text(place)), existing->is_folder() ? "a" : "no");
    }
    if (node.is_folder()) {
      add(place, metadata);
      return copy_children(source, place);
    }
    // The first copy may have been replaced since.
    auto& [first_place, first_copy] = first_copies_[&node];
    if (first_copy && first_place != place && onto_.find(first_place) == first_copy) {
      layer_.add_hard_link(join(place, "/"), join(first_place, "/"), metadata);
      return note(place, first_copy, path_text(first_place));
    }
    add(place, metadata);
    add_content(node);
    std::tie(first_place, first_copy) = std::pair(place, onto_.find(place));
  }

  void add(const Place& place, const FileMetadata& metadata) {
    layer_.add(join(place, "/"), metadata);
    note(place, std::make_shared<Node>(Node{metadata}), "");
  }

  void note(const Place& place, const std::shared_ptr<Node>& node, const std::string& original) {
    if (place.back().starts_with(kWhiteoutPrefix))
      fail(Code::file_error, "an image cannot hold a file named like a whiteout: {}",
           quote(path_text(place)));
    ++entries_;
    fingerprint_.add(
        to_text(json::array{path_text(place), original, node->mode, node->uid, node->gid, node->size,
                            node->device, node->link_target, to_json(node->xattrs)}));
    onto_.put(place, node);
  }

  void add_content(const Node& file) {
    static const std::string zeros(64 * kKiB, '\0');
    uint64_t done = 0;
    const auto write = [&](std::string_view bytes) {
      layer_.write(bytes);
      fingerprint_.add(bytes);
      done += bytes.size();
    };
    const auto fill_to = [&](uint64_t offset) {
      while (done < offset) write(std::string_view(zeros).substr(0, offset - done));
    };
    for (const auto& piece : file.content) {
      fill_to(piece.offset);
      write(piece.bytes);
    }
    fill_to(file.size);
  }

  Workspace& workspace_;
  const wire::CopyFiles& job_;
  Tree from_;
  Tree onto_;
  IgnoreFile excluded_;
  std::list<Tree> archives_;
  std::list<Node> documents_;
  std::map<const Node*, std::pair<Place, std::shared_ptr<Node>>> first_copies_;
  uid_t uid_ = 0;
  gid_t gid_ = 0;
  TarWriter layer_;
  Sha256 fingerprint_;
  uint64_t entries_ = 0;
};

}  // namespace

wire::CopiedFiles copy_files(Workspace& workspace, const wire::CopyFiles& job, const ByteSink& sink) {
  return Copier(workspace, job, sink).run();
}

}  // namespace airlock::imager
