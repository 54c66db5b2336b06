#include "store/catalog/postgres.h"

#include <set>

#include <postgresql/libpq-fe.h>

#include "base/clock.h"
#include "base/digest.h"
#include "base/error.h"
#include "base/json.h"

namespace airlock::store {
namespace {

using PostgresResult = std::unique_ptr<PGresult, decltype(&PQclear)>;

constexpr Oid kBigintType = 20;
constexpr Oid kTextType = 25;

// A daemon that hangs in a transaction must not keep its locks from the other hosts.
constexpr const char* kSessionSettings =
    "SET idle_in_transaction_session_timeout = '10s'; SET statement_timeout = '60s'; SET client_min_messages "
    "= error; SET default_transaction_isolation = 'read committed'";

// Turns "?" and "?1" into "$1".
std::string with_numbered_parameters(std::string_view sql) {
  std::string text;
  int count = 0;
  for (size_t at = 0; at < sql.size(); ++at) {
    if (sql[at] != '?') {
      text += sql[at];
    } else {
      text += at + 1 < sql.size() && is_digit(sql[at + 1]) ? "$" : fmt::format("${}", ++count);
    }
  }
  return text;
}

std::string first_line_of(const char* message) { return printable(trim(cut(message, '\n').before)); }

std::string lock_call(std::string_view name) {
  return fmt::format("pg_advisory_xact_lock({})",
                     parse_integer<int64_t>(sha256(name).substr(0, 15), 16).value());
}

}  // namespace

class PostgresDatabase::Connection {
 public:
  explicit Connection(const std::string& url) : handle_(nullptr, PQfinish) {
    // The URL can override what comes before it. Records may hold bytes that are not UTF-8, and in Latin-1
    // each byte is a character.
    const StringMap timeouts{{"connect_timeout", "5"},
                             {"tcp_user_timeout", "10000"},
                             {"keepalives_idle", "5"},
                             {"keepalives_interval", "2"}};
    std::vector<const char*> names{"fallback_application_name"};
    std::vector<const char*> values{"airlock"};
    for (const auto& [name, value] : timeouts) {
      names.push_back(name.c_str());
      values.push_back(value.c_str());
    }
    names.insert(names.end(), {"dbname", "client_encoding", nullptr});
    values.insert(values.end(), {url.c_str(), "LATIN1", nullptr});
    handle_.reset(PQconnectdbParams(names.data(), values.data(), /*expand_dbname=*/1));
    if (is_broken())
      fail(Code::unavailable, "cannot connect to the cluster's database: {}",
           first_line_of(PQerrorMessage(handle_.get())));
    run_script(kSessionSettings);
  }

  bool is_broken() const { return PQstatus(handle_.get()) != CONNECTION_OK; }
  bool is_idle() const { return PQtransactionStatus(handle_.get()) == PQTRANS_IDLE; }
  int socket() const { return PQsocket(handle_.get()); }
  PostgresResult run_script(const std::string& sql) { return verified(PQexec(handle_.get(), sql.c_str())); }
  void roll_back() { PQclear(PQexec(handle_.get(), "ROLLBACK")); }

  std::vector<Row> query(std::string_view sql, const Values& parameters, size_t enough_bytes) {
    std::vector<std::string> texts(parameters.size());
    std::vector<const char*> values(parameters.size());
    std::vector<Oid> types(parameters.size());
    for (size_t i = 0; i < parameters.size(); ++i) {
      if (const auto* number = std::get_if<int64_t>(&parameters[i])) {
        texts[i] = std::to_string(*number);
        types[i] = kBigintType;
      } else if (const auto* text = std::get_if<std::string>(&parameters[i])) {
        // A NUL would cut a name short, so that it found another. No stored text has either of these bytes.
        texts[i] = *text;
        std::ranges::replace(texts[i], '\0', '\1');
        types[i] = kTextType;
      }
      if (types[i] != 0) values[i] = texts[i].c_str();
    }
    const auto result =
        verified(PQexecPrepared(handle_.get(), prepare(sql, types).c_str(), static_cast<int>(values.size()),
                                values.data(), nullptr, nullptr, 0));

    std::vector<Row> rows;
    size_t bytes = 0;
    for (int index = 0; index < PQntuples(result.get()) && (bytes <= enough_bytes || rows.size() < 2);
         ++index) {
      Row& row = rows.emplace_back();
      for (int column = 0; column < PQnfields(result.get()); ++column)
        bytes += row.emplace_back(PQgetvalue(result.get(), index, column)).size();
    }
    return rows;
  }

  std::set<std::string, std::less<>> locks;  // Those that its transaction holds.

 private:
  // Returns the statement's name.
  const std::string& prepare(std::string_view sql, const std::vector<Oid>& types) {
    const std::pair key(std::string(sql), types);
    if (const auto found = statements_.find(key); found != statements_.end()) return found->second;
    const std::string name = fmt::format("statement{}", statements_.size());
    verified(PQprepare(handle_.get(), name.c_str(), with_numbered_parameters(sql).c_str(),
                       static_cast<int>(types.size()), types.data()));
    return statements_[key] = name;
  }

  PostgresResult verified(PGresult* returned) const {
    PostgresResult result(returned, PQclear);
    if (PQresultStatus(returned) == PGRES_COMMAND_OK || PQresultStatus(returned) == PGRES_TUPLES_OK)
      return result;
    const char* field = PQresultErrorField(returned, PG_DIAG_SQLSTATE);
    const std::string_view state = field != nullptr ? field : "";
    // The classes 08, 53 and 57 are for a lost connection, a want of resources, and a shutdown or a timeout.
    // A standby that is not yet promoted gives 25006.
    const bool is_passing =
        is_broken() || is_one_of(state.substr(0, 2), {"", "08", "53", "57"}) || state == "25006";
    const Code code = state == "23505" ? Code::name_taken : is_passing ? Code::unavailable : Code::internal;
    fail(code, "the cluster's database failed: {}", first_line_of(PQerrorMessage(handle_.get())));
  }

  std::unique_ptr<PGconn, decltype(&PQfinish)> handle_;
  std::map<std::pair<std::string, std::vector<Oid>>, std::string> statements_;
};

PostgresDatabase::PostgresDatabase(std::string url, size_t max_connections)
    : url_(std::move(url)), max_connections_(max_connections) {
  // libpq's own message would quote the text, with its password.
  const std::unique_ptr<PQconninfoOption, decltype(&PQconninfoFree)> parsed(
      PQconninfoParse(url_.c_str(), nullptr), PQconninfoFree);
  if (!parsed)
    fail(Code::invalid_request,
         "the database's URL is malformed: write it as postgresql://USER:PASSWORD@HOST:PORT/NAME, with the "
         "password percent-encoded");
}

PostgresDatabase::~PostgresDatabase() = default;

PostgresDatabase::Borrowed PostgresDatabase::borrow(const std::function<void(Connection&)>& first_use) {
  std::unique_ptr<Connection> connection;
  {
    std::unique_lock lock(mutex_);
    returned_.wait(lock, [&] { return borrowed_ < max_connections_; });
    ++borrowed_;
    if (!idle_.empty()) {
      connection = std::move(idle_.back());
      idle_.pop_back();
    }
  }
  const auto give_back = [this](Connection* given) {
    std::unique_ptr<Connection> owner(given);
    const std::scoped_lock lock(mutex_);
    if (owner && owner->is_idle()) idle_.push_back(std::move(owner));
    --borrowed_;
    returned_.notify_one();
  };
  ScopeExit undo([&] { give_back(connection.release()); });
  try {
    if (connection) first_use(*connection);
  } catch (const Error&) {
    if (!connection->is_broken()) throw;
    connection.reset();
  }
  if (!connection) first_use(*(connection = std::make_unique<Connection>(url_)));
  undo.dismiss();
  return {connection.release(), give_back};
}

PostgresDatabase::Connection* PostgresDatabase::connection_of_this_thread() {
  const std::scoped_lock lock(mutex_);
  const auto found = in_transaction_.find(std::this_thread::get_id());
  return found != in_transaction_.end() ? found->second : nullptr;
}

void PostgresDatabase::with_connection(const std::function<void(Connection&)>& work) {
  if (Connection* connection = connection_of_this_thread()) return work(*connection);
  borrow(work);
}

std::vector<Database::Row> PostgresDatabase::query(std::string_view sql, const Values& parameters,
                                                   size_t enough_bytes) {
  std::vector<Row> rows;
  with_connection([&](Connection& connection) { rows = connection.query(sql, parameters, enough_bytes); });
  return rows;
}

void PostgresDatabase::run_script(const std::string& sql) {
  with_connection([&](Connection& connection) { connection.run_script(sql); });
}

void PostgresDatabase::transaction(std::string_view lock, const std::function<void()>& body) {
  if (Connection* outer = connection_of_this_thread()) {
    if (outer->locks.emplace(lock).second) outer->run_script("SELECT " + lock_call(lock));
    return body();
  }
  std::string id;
  Borrowed connection = borrow([&](Connection& fresh) {
    id = PQgetvalue(fresh.run_script("BEGIN; SELECT pg_current_xact_id(), " + lock_call(lock)).get(), 0, 0);
    fresh.locks = {std::string(lock)};
  });
  {
    std::unique_lock registering(mutex_);
    in_transaction_[std::this_thread::get_id()] = connection.get();
    registering.unlock();
    const ScopeExit leave([&] {
      const std::scoped_lock leaving(mutex_);
      in_transaction_.erase(std::this_thread::get_id());
    });
    ScopeExit roll_back([&] { connection->roll_back(); });
    body();
    roll_back.dismiss();
  }
  try {
    connection->run_script("COMMIT");
  } catch (const Error&) {
    const bool is_in_doubt = connection->is_broken();
    connection.reset();
    if (!is_in_doubt || !wait_for_outcome(id)) throw;
  }
}

// Returns whether the transaction was committed. Callers delete what a failed change has built, so a guess
// could lose data.
bool PostgresDatabase::wait_for_outcome(const std::string& transaction_id) {
  for (;; std::this_thread::sleep_for(200ms)) {
    try {
      const std::string status = query("SELECT pg_xact_status(?::xid8)", {transaction_id}).at(0).at(0);
      if (status != "in progress") return status == "committed";
    } catch (const Error& error) {
      // After a crash, the server may know of no such transaction.
      if (error.code() != Code::unavailable) return false;
    }
  }
}

size_t PostgresDatabase::version() {
  if (query("SELECT to_regclass('schema_version')").at(0).at(0).empty()) return 0;
  return integer_at(query("SELECT max(version) FROM schema_version").at(0), 0);
}

void PostgresDatabase::set_version(size_t version) {
  run_script(
      fmt::format("CREATE TABLE IF NOT EXISTS schema_version (version BIGINT NOT NULL); INSERT INTO "
                  "schema_version VALUES ({})",
                  version));
}

std::optional<SocketAddress> PostgresDatabase::server_address() {
  std::optional<SocketAddress> address;
  with_connection([&](Connection& connection) { address = SocketAddress::peer_of(connection.socket()); });
  return address;
}

}  // namespace airlock::store
