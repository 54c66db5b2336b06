// The database of a cluster.
#pragma once

#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>

#include "base/os/sockets.h"
#include "store/catalog/database.h"

namespace airlock::store {

// While the server cannot be reached, calls throw `unavailable`.
class PostgresDatabase final : public Database {
 public:
  // `url` is anything that libpq takes. It connects at the first call.
  PostgresDatabase(std::string url, size_t max_connections);
  ~PostgresDatabase() override;

  std::vector<Row> query(std::string_view sql, const Values& parameters = {},
                         size_t enough_bytes = SIZE_MAX) override;
  void run_script(const std::string& sql) override;
  // If the connection breaks during the commit, this waits until the server is back and says what became of
  // it.
  void transaction(std::string_view lock, const std::function<void()>& body) override;
  bool is_shared() const override { return true; }
  size_t version() override;
  void set_version(size_t version) override;

  // Empty for a Unix socket.
  std::optional<SocketAddress> server_address();

 private:
  class Connection;
  using Borrowed = std::unique_ptr<Connection, std::function<void(Connection*)>>;

  // Runs `first_use` on a connection, and again on a new one if that has broken while it was idle.
  Borrowed borrow(const std::function<void(Connection&)>& first_use);
  // Null outside a transaction.
  Connection* connection_of_this_thread();
  void with_connection(const std::function<void(Connection&)>& work);
  bool wait_for_outcome(const std::string& transaction_id);

  std::string url_;
  size_t max_connections_;
  std::mutex mutex_;
  std::condition_variable returned_;
  size_t borrowed_ = 0;
  std::vector<std::unique_ptr<Connection>> idle_;
  std::map<std::thread::id, Connection*> in_transaction_;
};

}  // namespace airlock::store
