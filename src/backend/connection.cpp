#include "backend/connection.h"

#include <fmt/format.h>

#include <algorithm>

namespace shoal::backend {
namespace {

using namespace std::chrono_literals;
namespace client = wire::from_client;
namespace server = wire::from_server;

// Bounds the memory that plans take in each server process.
constexpr std::size_t kMostPrepared = 512;
constexpr std::size_t kBytesPerPrepared = 8 * 1024;  // A longer statement counts as several.
constexpr std::size_t kLargeBind = 1 << 20;
constexpr std::string_view kErrandsWaiting = "SH010";
constexpr std::string_view kErrandsDeferred = "SH011";
constexpr std::string_view kOrphanWritten = "SH012";
constexpr std::string_view kRowsLeaving = "SH015";
constexpr std::string_view kIdWanted = "SH030";
constexpr std::string_view kJobAwaited = "SH040";
constexpr auto kCancelPatience = 5s;
// A server ignores a cancel that comes while it is still reading the statement.
constexpr auto kCancelInterval = 500ms;

void write_close_statement(std::string& out, std::uint64_t id) {
  wire::Writer(out, client::kClose).byte('S').string(statement_name(id));
}

Error without_place(Error error) {
  for (const char field : {'P', 'p', 'q', 'W'}) error.erase(field);
  return error;
}

// PostgreSQL only warns, but other shards would then commit what a failover may undo here.
Error unconfirmed_commit() {
  return Error("08007", "the wait for a standby to confirm the commit was interrupted")
      .hint("The commit may or may not last. Check before you repeat it.")
      .fatal();
}

}  // namespace

std::string statement_name(std::uint64_t id) {
  if (id == 0) return "";
  const fmt::format_int digits(id);
  return std::string("shoal_").append(digits.data(), digits.size());
}

Connection::Connection(Link link, ShardId shard, std::string shard_name, Borrower& borrower)
    : link_(std::move(link)),
      shard_(shard),
      shard_name_(std::move(shard_name)),
      loop_(borrower.signal.loop()) {
  meters_.opened_connections.add();
  lend_to(&borrower);
}

Connection::~Connection() {
  if (borrower_ != nullptr) meters_.lent_connections.add(-1);
  // A server notices a closed socket only when it next uses it.
  if (busy() && !cancelled_) cancel();
  if (busy() || broken_) return;
  wire::write(stream().output(), client::kTerminate);
  stream().flush();
}

void Connection::lend_to(Borrower* borrower) {
  meters_.lent_connections.add(int{borrower != nullptr} - int{borrower_ != nullptr});
  borrower_ = borrower;
  stream().watch(borrower != nullptr ? &borrower->signal : nullptr);
}

void Connection::send_quietly(std::string_view sql) {
  wire::Writer(stream().output(), client::kParse).string("").string(sql).int16(0);
  send_bind("", 0, {}, {});
  send_execute("", 0);
  ++quiet_;
}

void Connection::send_query(std::string_view sql) {
  const auto own = edited(sql);
  wire::Writer(stream().output(), client::kQuery).string(own ? *own : sql);
  end_exchange();
}

bool Connection::send_parse(const Statement& statement) {
  if (statement.id != 0) {
    if (!last_use_.insert_or_assign(statement.id, ++uses_).second) return false;
    const std::size_t extra = statement.sql.size() / kBytesPerPrepared;
    if (extra > 0) last_use_[statement.id] = uses_ += extra;
    if (extra > 0 || last_use_.size() > kMostPrepared) evict_statements();
    // The server may still have one that an error made this side forget.
    write_close_statement(stream().output(), statement.id);
  }
  parsing_.push_back(statement.id);
  wire::Writer writer(stream().output(), client::kParse);
  wire::write_types(writer.string(statement_name(statement.id)).string(statement.sql),
                    statement.types);
  return true;
}

void Connection::evict_statements() {
  boost::unordered::erase_if(last_use_, [this](const auto& entry) {
    const bool stale = entry.second + kMostPrepared / 2 < uses_;
    if (stale) write_close_statement(stream().output(), entry.first);
    return stale;
  });
}

void Connection::send_bind(std::string_view portal, std::uint64_t statement, Values values,
                           wire::Formats result_formats) {
  // Growing by steps would copy gathered rows again and again.
  std::size_t size = 0;
  for (const auto& value : values) size += 6 + value.bytes.value_or("").size();
  if (size > kLargeBind) stream().output().reserve(stream().output().size() + size + kLargeBind);
  wire::Writer writer(stream().output(), client::kBind);
  writer.string(portal).string(statement_name(statement));
  const bool any_binary = std::ranges::any_of(values, &Value::binary);
  writer.int16(any_binary ? values.size() : 0);
  if (any_binary) {
    for (const auto& value : values) writer.int16(value.binary ? 1 : 0);
  }
  writer.int16(values.size());
  for (const auto& value : values) writer.value(value.bytes);
  writer.int16(result_formats.size());
  for (const auto format : result_formats) writer.int16(format);
}

void Connection::send_describe_statement(std::uint64_t statement) {
  wire::Writer(stream().output(), client::kDescribe).byte('S').string(statement_name(statement));
}

void Connection::send_describe_portal(std::string_view portal) {
  wire::Writer(stream().output(), client::kDescribe).byte('P').string(portal);
}

void Connection::send_execute(std::string_view portal, std::uint32_t max_rows) {
  wire::Writer(stream().output(), client::kExecute).string(portal).int32(max_rows);
}

void Connection::send_close_portal(std::string_view portal) {
  wire::Writer(stream().output(), client::kClose).byte('P').string(portal);
}

void Connection::send_function_call(std::string_view body) {
  wire::write(stream().output(), client::kFunctionCall, body);
  end_exchange();
}

void Connection::send_copy(char type, std::string_view body) {
  if (editor && type == client::kCopyData) body = editor->edit_copy_data(body, false);
  if (editor && type == client::kCopyDone) {
    wire::write(stream().output(), client::kCopyData, editor->edit_copy_data({}, true));
  }
  wire::write(stream().output(), type, body);
  stream().flush();
}

void Connection::sync() {
  wire::write(stream().output(), client::kSync);
  end_exchange();
}

void Connection::end_exchange() {
  awaiting_ready_ = true;
  sent_at_ = loop_.now();
  stream().flush();
}

void Connection::queue_call(const Statement& statement,
                            std::initializer_list<std::string_view> parameters) {
  std::vector<Value> values;
  for (const auto parameter : parameters) values.push_back({parameter});
  is_own_call_ |= !values.empty();
  send_parse(statement);
  send_bind("", statement.id, values, {});
  send_execute("", 0);
}

void Connection::send_call(std::string_view sql,
                           std::initializer_list<std::string_view> parameters) {
  queue_call({sql}, parameters);
  sync();
}

void Connection::note_setting(std::string_view name) {
  const auto at = std::ranges::lower_bound(custom_settings, name, std::less<>());
  if (is_custom_setting(name) && (at == custom_settings.end() || *at != name)) {
    custom_settings.emplace(at, name);
  }
}

std::optional<wire::Message> Connection::poll() {
  while (!broken_) {
    if (const auto message = wire::peek(stream().input(), UINT32_MAX)) {
      stream().consume(message->whole.size());
      if (absorb(*message)) continue;
      if (borrower_ != nullptr && borrower_->trace != nullptr)
        borrower_->trace->hear(shard_, *message);
      return message;
    } else if (!stream().fill()) {
      broken_ = !stream().end_reason().empty();
      if (broken_) break;
      if (borrower_ != nullptr) borrower_->before_wait();
      return std::nullopt;
    }
  }
  awaiting_ready_ = false;
  throw Error("08006", fmt::format("lost the connection to shard \"{}\"", shard_name_));
}

// Keeps this side's picture of the connection, and says whether the message is of no other use.
bool Connection::absorb(const wire::Message& message) {
  switch (message.type()) {
    case server::kError:
      fail(wire::read_error(message.body()));
    case server::kParameterStatus:
      profile = nullptr;
      return true;
    case server::kNotification:
      notifications += message.whole;
      return true;
    case server::kNotice: {
      const Error notice = wire::read_error(message.body());
      if (notify_trace.absorb(notice)) return true;
      if (notice.get('R') == "SyncRepWaitForLSN") fail(unconfirmed_commit());
      // Logged statements and printed plans show parameters, and so the secret.
      if (is_own_call_ && (notice.get('V') == "LOG" || notice.get('V') == "DEBUG")) return true;
      if (notice.sqlstate() == kErrandsWaiting) return has_errands = true;
      if (notice.sqlstate() == kErrandsDeferred) return defers_errands = true;
      if (notice.sqlstate() == kRowsLeaving) return has_leaving_rows = true;
      if (notice.sqlstate() == kOrphanWritten) {
        orphan_news.emplace_back(notice.get('M'));
        return true;
      }
      if (notice.sqlstate() == kJobAwaited) {
        if (borrower_ != nullptr) borrower_->awaited_jobs.emplace_back(notice.get('M'));
        return true;
      }
      if (notice.sqlstate() != kIdWanted) break;
      if (borrower_ != nullptr && borrower_->on_id_wanted)
        borrower_->on_id_wanted(shard_, notice.get('M'));
      return true;
    }
    case server::kCloseComplete:
      return true;
    case server::kParseComplete:
      if (quiet_ == 0) ++parsed_;
      break;
    case server::kCommandComplete:
      if (quiet_ == 0) break;
      --quiet_;
      return true;
    case server::kCopyIn:
      copying_in_ = true;
      break;
    case server::kReady:
      meters_.round_trips.observe(loop_.now() - sent_at_);
      status_ = wire::Reader(message.body()).byte();
      // The warning would have been the only sign that the cancel met a wait for a standby.
      if (std::exchange(awaits_cancel_, false) && status_ == 'I' &&
          (!profile || profile->get("client_min_messages") == "error")) {
        fail(unconfirmed_commit());
      }
      for (std::size_t i = parsed_; i < parsing_.size(); ++i) last_use_.erase(parsing_[i]);
      parsing_.clear();
      parsed_ = 0;
      awaiting_ready_ = copying_in_ = edited_ = is_own_call_ = false;
      if (status_ == 'I') orphan_news.clear();
      if (status_ == 'I') has_errands = defers_errands = has_leaving_rows = false;
      if (afterwards_.empty()) break;
      if (status_ == 'T') send_quietly(afterwards_);
      afterwards_.clear();
      return false;
    default:
      break;
  }
  return quiet_ > 0;
}

void Connection::fail(Error error) {
  // After a quiet statement fails, the server may be waiting for a Sync that was never sent.
  broken_ = error.is_fatal() || quiet_ > 0;
  if (broken_) awaiting_ready_ = false;
  copying_in_ = awaits_cancel_ = false;
  broke_foreign_key = error.sqlstate() == "23503";
  if (error.sqlstate() == "26000") last_use_.clear();  // A function ran DEALLOCATE.
  if (is_own_call_ && error.get('W').find("$1 = ") != std::string_view::npos) error.erase('W');
  if (editor && edited_) editor->restore(error);
  throw std::move(error.severity("ERROR"));
}

Task<wire::Message> Connection::next() {
  for (;;) {
    if (const auto message = poll()) co_return *message;
    co_await more();
  }
}

Task<Result> Connection::result(std::string* notices) {
  Result result;
  while (busy() || broken_) {
    const auto message = co_await next();
    if (message.type() == server::kDataRow) result.rows.push_back(wire::read_row(message.body()));
    if (message.type() == server::kCommandComplete)
      result.tag = wire::Reader(message.body()).string();
    if (message.type() == server::kNotice && notices != nullptr) *notices += message.whole;
  }
  co_return result;
}

Task<Rows> Connection::own_rows(std::string* notices) {
  Rows rows;
  try {
    while (busy() || broken_) {
      const auto message = co_await next();
      if (message.type() == server::kDataRow) rows.push_back(wire::read_row(message.body()));
      if (message.type() == server::kNotice && notices != nullptr)
        wire::write_error(*notices, server::kNotice,
                          without_place(wire::read_error(message.body())));
    }
  } catch (Error& error) {
    throw without_place(std::move(error));
  }
  co_return rows;
}

Task<Rows> Connection::query(std::string_view sql,
                             std::initializer_list<std::string_view> parameters) {
  send_call(sql, parameters);
  co_return co_await own_rows();
}

Task<> Connection::settle(net::Clock::duration patience) {
  if (!busy()) co_return;
  std::optional<net::Alarm> overdue(std::in_place, borrower_->signal, patience);
  const net::Alarm hopeless(borrower_->signal, patience + kCancelPatience);
  while (busy()) {
    if (std::exchange(copying_in_, false)) {
      wire::Writer(stream().output(), client::kCopyFail).string("the statement failed elsewhere");
      stream().flush();
    }
    try {
      if (poll()) continue;
    } catch (const Error& error) {
      if (!error.is_fatal()) continue;
    }
    if (hopeless.rung() || borrower_->evicted) {
      broken_ = true;
      co_return;
    }
    if (overdue->rung()) {
      // Awaited, or it could hit the session's next statement instead.
      cancelled_ = true;
      co_await send_cancel(loop_, link_.address, link_.cancel_key, nullptr);
      overdue.emplace(borrower_->signal, kCancelInterval);
    } else {
      co_await more();
    }
  }
}

void Connection::cancel(std::shared_ptr<void> until_done) {
  cancelled_ = true;
  awaits_cancel_ = busy();
  loop_.spawn(send_cancel(loop_, link_.address, link_.cancel_key, std::move(until_done)));
}

}  // namespace shoal::backend
