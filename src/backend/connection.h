#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "backend/borrower.h"
#include "backend/dial.h"
#include "backend/editor.h"
#include "backend/notify_trace.h"
#include "backend/profile.h"
#include "backend/trace.h"
#include "base/meters.h"
#include "wire/protocol.h"

namespace shoal::backend {

struct Statement {
  std::string_view sql;
  std::span<const Oid> types;
  std::uint64_t id = 0;  // Names the prepared statement that a connection keeps; 0 for none.
};

// The router's own prepared statements, whose ids lie above all of its clients'.
enum class OwnStatement {
  read_tallies,
  add_mark,
  decide,
  find_xid,
  ask_index,
  usher,
  exchange,
  allow_waiting
};
constexpr std::uint64_t own_id(OwnStatement statement) {
  return (std::uint64_t{1} << 60) + static_cast<std::uint64_t>(statement);
}

// What SQL on the connection calls a prepared statement.
std::string statement_name(std::uint64_t id);

struct Result {
  Rows rows;
  std::string tag;
};

// A logged-in connection to a shard. The `send` functions queue messages; `send_query` and `sync`
// end an exchange, whose answer is read up to ReadyForQuery before the next one begins.
class Connection {
 public:
  Connection(Link link, ShardId shard, std::string shard_name, Borrower& borrower);
  Connection(const Connection&) = delete;
  ~Connection();

  ShardId shard() const { return shard_; }
  const Link& link() const { return link_; }
  net::Stream& stream() const { return *link_.stream; }
  void lend_to(Borrower* borrower);

  // A statement whose answer nobody needs. If it fails, the rest of the exchange does not run.
  void send_quietly(std::string_view sql);
  // Likewise, after the next exchange, if that leaves a transaction open and sound.
  void send_quietly_afterwards(std::string sql) { afterwards_ = std::move(sql); }
  void send_query(std::string_view sql);
  // What `editor` makes of `sql`. `send_query` and `send_copy` ask it themselves.
  std::optional<std::string> edited(std::string_view sql) {
    std::uint64_t none = 0;
    return edited(sql, none);
  }
  std::optional<std::string> edited(std::string_view sql, std::uint64_t& id) {
    edited_ = editor != nullptr;
    return editor ? editor->edit_prepared(sql, id) : std::nullopt;
  }
  // Says whether a ParseComplete will come.
  bool send_parse(const Statement& statement);
  void send_bind(std::string_view portal, std::uint64_t statement, Values values,
                 wire::Formats result_formats);
  void send_describe_statement(std::uint64_t statement);
  void send_describe_portal(std::string_view portal);
  void send_execute(std::string_view portal, std::uint32_t max_rows);
  void send_close_portal(std::string_view portal);
  void send_function_call(std::string_view body);
  // CopyData, CopyDone or CopyFail.
  void send_copy(char type, std::string_view body);
  void sync();
  // Parse, Bind and Execute, with text parameters and results.
  void queue_call(const Statement& statement,
                  std::initializer_list<std::string_view> parameters = {});
  // The same, as a whole exchange.
  void send_call(std::string_view sql, std::initializer_list<std::string_view> parameters = {});
  // Enters the statement that is about to be sent in the borrower's trace, if there is one.
  void trace(std::string_view sql) const {
    if (borrower_ != nullptr && borrower_->trace != nullptr) borrower_->trace->begin(shard_, sql);
  }
  // Hides `name` from clients that do not have it: PostgreSQL never forgets a custom setting.
  void note_setting(std::string_view name);

  // The next message, if it has come; valid until the next call. An ErrorResponse is thrown, as is
  // the loss of the connection.
  std::optional<wire::Message> poll();
  Task<wire::Message> next();
  auto more() const { return borrower_->signal.wait(); }
  // The rest of the exchange. Notices are added to `notices`, if given.
  Task<Result> result(std::string* notices = nullptr);
  // Likewise, for the router's own SQL. Errors and notices lose their positions, which are in no
  // text of the client's, and their contexts, which may show the secret.
  Task<Rows> own_rows(std::string* notices = nullptr);
  Task<Rows> query(std::string_view sql, std::initializer_list<std::string_view> parameters = {});

  // Throws away the rest of the exchange, and cancels it if it takes longer than `patience`.
  Task<> settle(net::Clock::duration patience);
  void cancel(std::shared_ptr<void> until_done = nullptr);

  bool busy() const { return awaiting_ready_; }
  bool broken() const { return broken_; }
  char status() const { return status_; }
  // A cancel that was sent may yet arrive, so such a connection never serves another client.
  bool reusable() const { return !broken_ && !busy() && status_ == 'I' && !cancelled_; }

  ProfilePtr profile;                        // Null when the settings are not known.
  std::vector<std::string> custom_settings;  // All that were ever defined here, sorted.
  std::string notifications;                 // Whole messages that await the client.
  std::string channels;                      // That it listens to, as held_state.sql gives them.
  NotifyTrace notify_trace;
  std::uint64_t sequence_user = 0;       // Whose values currval would return.
  bool used_temporary_tables = false;    // Perhaps; temp_buffers is then fixed.
  bool has_leaving_rows = false;         // See metastore/sql/moves.sql.
  bool has_errands = false;              // See transaction/errands.h.
  bool defers_errands = false;           // Likewise.
  bool broke_foreign_key = false;        // With its last error.
  std::vector<std::string> orphan_news;  // See transaction/orphans.h.
  std::string tally_writer;              // See metastore/sql/visibility.sql.
  std::unique_ptr<Editor> editor;        // Usually null. It ends with the transaction.
  std::uint64_t epoch = 0;
  net::Clock::time_point idle_since;

 private:
  void end_exchange();
  bool absorb(const wire::Message& message);
  [[noreturn]] void fail(Error error);
  void evict_statements();

  Link link_;
  ShardId shard_;
  std::string shard_name_;
  net::Loop& loop_;
  Borrower* borrower_ = nullptr;
  ShardMeters& meters_ = Meters::own().shard(shard_);
  Counted is_open_{meters_.connections};
  net::Clock::time_point sent_at_;

  boost::unordered_flat_map<std::uint64_t, std::uint64_t> last_use_;  // Of prepared statements.
  std::uint64_t uses_ = 0;
  std::vector<std::uint64_t> parsing_;  // The statements of this exchange's Parse messages.
  std::size_t parsed_ = 0;
  std::size_t quiet_ = 0;       // Statements whose answers are still to be swallowed.
  bool edited_ = false;         // The editor has seen this exchange's statement.
  bool is_own_call_ = false;    // This exchange has parameters of the router's own.
  bool awaits_cancel_ = false;  // One was sent in this exchange, and has had no visible effect.
  std::string afterwards_;
  char status_ = 'I';
  bool awaiting_ready_ = false, copying_in_ = false, broken_ = false, cancelled_ = false;
};

}  // namespace shoal::backend
