#pragma once

#include <libpq-fe.h>

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "base/string_map.h"
#include "base/values.h"
#include "metastore/address.h"

namespace shoal::metastore {

using Duration = std::chrono::milliseconds;
using Clock = std::chrono::steady_clock;

// For calls that a healthy server answers at once.
constexpr Duration kBriefTimeout{2000};
// For calls whose work grows with the schema.
constexpr Duration kLongTimeout = std::chrono::minutes(10);

// One message of a COPY or of a replication stream, or else their end. A move keeps its address.
class CopyData {
 public:
  CopyData() = default;
  CopyData(char* bytes, std::size_t size) : bytes_(bytes), size_(size) {}

  bool is_end() const { return !bytes_; }
  std::string_view bytes() const { return {bytes_.get(), size_}; }

 private:
  struct Free {
    void operator()(char* bytes) const { PQfreemem(bytes); }
  };
  std::unique_ptr<char, Free> bytes_;
  std::size_t size_ = 0;
};

// The administrator's connection to one server, for one thread at a time. It connects when first
// used, and again after a failure. A statement outside a transaction is repeated once if the
// connection turns out to be dead, so it must be harmless to repeat.
// Failures throw Error; those of the connection itself have SQLSTATE class 08.
class Connection {
 public:
  using Parameters = std::vector<std::string>;
  struct Answer {
    Row first_row;
    std::int64_t count = 0;  // Of the rows that were changed or found.
  };

  // `timeout` bounds each call, and `stop` ends it early.
  Connection(Address address, Duration timeout, std::stop_token stop = {});

  // Prepares `sql` at its first use.
  Rows query(const std::string& sql, const Parameters& parameters = {});
  // The first column of the first row; empty for NULL or no row.
  std::string value(const std::string& sql, const Parameters& parameters = {});
  bool holds(const std::string& sql, const Parameters& parameters = {});
  // Prepares nothing, and takes NULLs.
  Answer execute(const std::string& sql, const Row& parameters);
  // Any number of statements. Returns the rows of the last, or as soon as a COPY has begun.
  Rows run(const std::string& script);

  // Nothing if no message has come by the deadline. The end comes once the script has finished.
  std::optional<CopyData> read_copy(Clock::time_point deadline);
  void write_copy(std::string_view bytes);
  // Ends the input, and waits for the rest of the script.
  void end_copy();

  // Open, and in no transaction or statement.
  int process_id() const { return PQbackendPID(handle_.get()); }
  bool is_idle() const { return PQtransactionStatus(handle_.get()) == PQTRANS_IDLE; }

  void await_notification(Duration limit);
  void set_limits(Duration timeout, std::stop_token stop);
  // After a failure of the connection, every call fails.
  void never_reconnect() { may_reconnect_ = false; }

  // The options that reached the server, with libpq's defaults and the password filled in.
  Options resolved_options();

 private:
  using Result = std::unique_ptr<PGresult, decltype(&PQclear)>;

  void open();
  bool try_open(const Options& options);
  Result call(const std::function<Result()>& attempt);
  Result finish(int sent);
  bool is_cut_off() const;
  bool await_socket(short events, Clock::time_point deadline);
  [[noreturn]] void fail(const std::string& reason);

  Address address_;
  Duration timeout_;
  std::stop_token stop_;
  std::unique_ptr<PGconn, decltype(&PQfinish)> handle_{nullptr, PQfinish};
  bool may_reconnect_ = true;
  bool was_opened_ = false;
  StringMap<std::string> prepared_;  // From SQL to its name.
};

// `options`, with settings that override those of the role and the database.
Options with_administrative_settings(Options options);

}  // namespace shoal::metastore
