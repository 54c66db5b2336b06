#include "store/shared_storage.h"

#include "base/digest.h"
#include "base/random.h"
#include "store/catalog/migrations.h"
#include "store/catalog/rows.h"

namespace airlock::store {
namespace {

constexpr size_t kDatabaseConnections = 6;
constexpr const char* kClusterSetting = "cluster";
constexpr const char* kMarkerKey = "cluster-id";
constexpr const char* kWrappingPurpose = "the cluster's keys";

std::string read_master_key(const Path& file) {
  std::string key = read_file(file, 4096);
  if (key.size() != kKeyBytes)
    fail(Code::invalid_request,
         "the key file {} has {} bytes, and must have exactly {}: make a new cluster's with head -c {} "
         "/dev/urandom",
         file.native(), key.size(), kKeyBytes, kKeyBytes);
  return key;
}

std::string id_of_master_key(std::string_view key) { return hmac_sha256(key, "id").substr(0, 16); }

std::string wrap_keys(const Vault& vault, std::string_view master_key) {
  StringMap keys = vault.keys();
  for (auto& [id, key] : keys) key = to_base64(key);
  return to_base64(encrypt(master_key, encode(keys), kWrappingPurpose));
}

Vault unwrap_keys(std::string_view wrapped, std::string_view master_key) {
  const auto text = decrypt(master_key, from_base64(wrapped).value_or(""), kWrappingPurpose);
  if (!text) fail(Code::internal, "the cluster's keys in its database are damaged");
  auto keys = decode<StringMap>(*text);
  for (auto& [id, key] : keys) key = from_base64(key).value();
  return Vault(keys);
}

}  // namespace

std::optional<HostIdentity> read_identity(const Layout& layout) {
  const auto text = read_file_if_present(layout.membership());
  return text ? std::optional(decode<HostIdentity>(*text)) : std::nullopt;
}

void write_identity(const Layout& layout, const HostIdentity& identity) {
  replace_file(layout.membership(), encode(identity));
}

SharedStorage::SharedStorage(SharedStorageOptions options)
    : options_(std::move(options)),
      master_key_(read_master_key(options_.key_file)),
      bucket_(options_.bucket),
      database_(std::make_shared<PostgresDatabase>(options_.database, kDatabaseConnections)) {
  // A founding host writes the row first and the marker second, so they are read in the order that cannot
  // mislead.
  auto marker = bucket_.get(kMarkerKey);
  load();
  if (!marker && row_ && row_->has_marker) marker = bucket_.get(kMarkerKey);
  if (marker && marker != cluster_id())
    fail(Code::wrong_state,
         "the bucket {} belongs to the cluster {}, and the database {}: check both settings", bucket_.url(),
         quote(*marker), row_ ? "to the cluster " + quote(row_->id) : "has no cluster");
  if (!marker && row_ && row_->has_marker)
    fail(Code::wrong_state, "the bucket {} is not that of the database's cluster, {}: check both settings",
         bucket_.url(), quote(row_->id));
  // Credentials that can only read would otherwise show at the first suspend.
  const std::string probe = random_id("probe-");
  bucket_.put(probe, "probe");
  bucket_.remove(probe);
}

void SharedStorage::load() {
  if (database_->version() == 0) return;
  row_ = first_record<ClusterRow>(
      database_->query("SELECT value FROM host_settings WHERE name = ?", {kClusterSetting}));
  if (!row_) return;
  const auto wrapped = row_->wrapped_keys.find(id_of_master_key(master_key_));
  if (wrapped == row_->wrapped_keys.end())
    fail(Code::wrong_state, "the key file {} does not have this cluster's master key",
         options_.key_file.native());
  vault_ = unwrap_keys(wrapped->second, master_key_);
}

std::optional<std::string> SharedStorage::cluster_id() const {
  return row_ ? std::optional(row_->id) : std::nullopt;
}

bool SharedStorage::is_importing() const { return row_ && row_->is_importing; }

void SharedStorage::found(const Vault& keys, bool is_importing) {
  if (!row_) {
    const ClusterRow row{random_id("cluster"),
                         {{id_of_master_key(master_key_), wrap_keys(keys, master_key_)}},
                         false,
                         is_importing};
    database_->transaction(
        "schema", [&] { Catalog(database_, std::nullopt).keep_first_setting(kClusterSetting, encode(row)); });
    load();
  }
  if (row_.value().has_marker) return;
  bucket_.put(kMarkerKey, row_->id);
  change_row([](ClusterRow& row) { row.has_marker = true; });
}

void SharedStorage::change_row(const std::function<void(ClusterRow&)>& edit) {
  database_->transaction("schema", [&] {
    const std::string old =
        database_->query("SELECT value FROM host_settings WHERE name = ?", {kClusterSetting}).at(0).at(0);
    edit(*(row_ = decode<ClusterRow>(old)));
    database_->query("UPDATE host_settings SET value = ? WHERE name = ?",
                     {encode_over(old, *row_), kClusterSetting});
  });
}

void SharedStorage::end_import() {
  change_row([](ClusterRow& row) { row.is_importing = false; });
}

Catalog& SharedStorage::catalog() {
  return catalog_ ? *catalog_ : catalog_.emplace(database_, vault_.value());
}

std::vector<SocketAddress> SharedStorage::endpoints() {
  std::vector<SocketAddress> found;
  for (const auto& address : {database_->server_address(), bucket_.own_server()}) {
    if (address) found.push_back(*address);
  }
  return found;
}

void SharedStorage::add_master_key(const Path& key_file) {
  const std::string key = read_master_key(key_file);
  change_row([&](ClusterRow& row) { row.wrapped_keys[id_of_master_key(key)] = wrap_keys(vault(), key); });
}

size_t SharedStorage::retire_other_master_keys() {
  const std::string own = id_of_master_key(master_key_);
  size_t count = 0;
  change_row([&](ClusterRow& row) {
    if (!row.wrapped_keys.contains(own))
      fail(Code::wrong_state, "this master key has itself been retired meanwhile");
    count = std::erase_if(row.wrapped_keys, [&](const auto& entry) { return entry.first != own; });
  });
  return count;
}

}  // namespace airlock::store
