#include "metastore/connection.h"

#include <fmt/format.h>
#include <poll.h>

#include <algorithm>

#include "base/error.h"
#include "metastore/scripts.h"

namespace shoal::metastore {
namespace {

constexpr Duration kConnectTimeout{10'000};
constexpr Duration kStopCheckInterval{50};

// The context is left out: it quotes statements, which may hold password verifiers.
Error error_of(const PGresult* result) {
  Error error("XX000", "the server sent an unexpected reply");
  for (const char code : {'C', 'M', 'D', 'H'}) {
    if (const char* text = PQresultErrorField(result, code)) error.set(code, text);
  }
  return error;
}

Rows rows_of(const PGresult* result) {
  Rows rows(static_cast<std::size_t>(PQntuples(result)));
  for (int number = 0; Row & row : rows) {
    for (int column = 0; column < PQnfields(result); ++column) {
      row.emplace_back();
      if (!PQgetisnull(result, number, column)) row.back() = PQgetvalue(result, number, column);
    }
    ++number;
  }
  return rows;
}

}  // namespace

Options with_administrative_settings(Options options) {
  options["client_encoding"] = "UTF8";
  options["fallback_application_name"] = "shoal";
  options.insert(
      {{"keepalives_idle", "10"}, {"keepalives_interval", "5"}, {"keepalives_count", "4"}});
  options["options"] +=
      " -c statement_timeout=0 -c lock_timeout=0 -c idle_session_timeout=0"
      " -c idle_in_transaction_session_timeout=0 -c default_transaction_read_only=off"
      " -c default_transaction_isolation=read\\ committed -c synchronous_commit=on"
      " -c search_path=pg_catalog,pg_temp -c standard_conforming_strings=on"
      " -c quote_all_identifiers=off -c client_min_messages=error -c jit=off -c role=none"
      " -c log_parameter_max_length_on_error=0 -c shoal.format=" +
      std::to_string(release().format);
  return options;
}

Connection::Connection(Address address, Duration timeout, std::stop_token stop)
    : address_(std::move(address)), timeout_(timeout), stop_(std::move(stop)) {}

void Connection::set_limits(Duration timeout, std::stop_token stop) {
  timeout_ = timeout;
  stop_ = std::move(stop);
}

Rows Connection::query(const std::string& sql, const Parameters& parameters) {
  std::vector<const char*> values;
  values.reserve(parameters.size());
  for (const std::string& parameter : parameters) values.push_back(parameter.c_str());
  const Result result = call([&] {
    if (!prepared_.contains(sql)) {
      std::string name = fmt::format("s{}", prepared_.size());
      finish(PQsendPrepare(handle_.get(), name.c_str(), sql.c_str(), 0, nullptr));
      prepared_[sql] = std::move(name);
    }
    return finish(PQsendQueryPrepared(handle_.get(), prepared_.at(sql).c_str(),
                                      static_cast<int>(values.size()), values.data(), nullptr,
                                      nullptr, 0));
  });
  return rows_of(result.get());
}

std::string Connection::value(const std::string& sql, const Parameters& parameters) {
  Rows rows = query(sql, parameters);
  return rows.empty() ? "" : std::move(rows[0].at(0)).value_or("");
}

bool Connection::holds(const std::string& sql, const Parameters& parameters) {
  return value(sql, parameters) == "t";
}

Connection::Answer Connection::execute(const std::string& sql, const Row& parameters) {
  std::vector<const char*> values;
  values.reserve(parameters.size());
  for (const auto& parameter : parameters)
    values.push_back(parameter ? parameter->c_str() : nullptr);
  const Result result = call([&] {
    return finish(PQsendQueryParams(handle_.get(), sql.c_str(), static_cast<int>(values.size()),
                                    nullptr, values.data(), nullptr, nullptr, 0));
  });
  Rows rows = rows_of(result.get());
  const std::string count = PQcmdTuples(result.get());
  const std::int64_t counted = count.empty() ? std::ssize(rows) : std::stoll(count);
  return {rows.empty() ? Row() : std::move(rows.front()), counted};
}

Rows Connection::run(const std::string& script) {
  return rows_of(call([&] { return finish(PQsendQuery(handle_.get(), script.c_str())); }).get());
}

std::optional<CopyData> Connection::read_copy(Clock::time_point deadline) {
  for (;;) {
    char* bytes = nullptr;
    const int size = PQgetCopyData(handle_.get(), &bytes, /*async=*/1);
    if (size > 0) return CopyData(bytes, static_cast<std::size_t>(size));
    if (size < 0) {
      finish(size == -1);
      return CopyData();
    }
    if (!await_socket(POLLIN, deadline)) {
      if (stop_.stop_requested() || is_cut_off()) fail("no answer in time");
      return std::nullopt;
    }
    if (!PQconsumeInput(handle_.get())) fail(PQerrorMessage(handle_.get()));
  }
}

void Connection::write_copy(std::string_view bytes) {
  constexpr std::size_t kPieceSize = 256 << 10;  // The server holds each piece whole.
  const auto deadline = Clock::now() + timeout_;
  while (!bytes.empty()) {
    if (is_cut_off()) fail("");
    const std::string_view piece = bytes.substr(0, kPieceSize);
    if (PQputCopyData(handle_.get(), piece.data(), static_cast<int>(piece.size())) != 1) {
      fail(PQerrorMessage(handle_.get()));
    }
    bytes.remove_prefix(piece.size());
    while (PQflush(handle_.get()) == 1) {
      if (!await_socket(POLLIN | POLLOUT, deadline)) fail("no answer in time");
      if (!PQconsumeInput(handle_.get())) fail(PQerrorMessage(handle_.get()));
    }
  }
}

void Connection::end_copy() {
  if (is_cut_off()) fail("");
  finish(PQputCopyEnd(handle_.get(), nullptr) == 1);
}

void Connection::await_notification(Duration limit) {
  const auto deadline = Clock::now() + limit;
  for (bool notified = false; !notified;) {
    if (!PQconsumeInput(handle_.get())) fail(PQerrorMessage(handle_.get()));
    while (PGnotify* notification = PQnotifies(handle_.get())) {
      PQfreemem(notification);
      notified = true;
    }
    if (!notified && !await_socket(POLLIN, deadline)) return;
  }
}

Options Connection::resolved_options() {
  if (!handle_) open();
  Options options = take_options(PQconninfo(handle_.get()));
  options["options"] = address_.options["options"];
  options["password"] = PQpass(handle_.get());
  options["port"] = PQport(handle_.get());
  // Of several hosts, the one that answered.
  if (options.contains("hostaddr")) options["hostaddr"] = PQhostaddr(handle_.get());
  options["host"] = PQhost(handle_.get());
  options.erase("service");
  return options;
}

void Connection::open() {
  if (std::exchange(was_opened_, true) && !may_reconnect_) {
    throw Error("08006", "lost the connection to a shard");
  }
  prepared_.clear();
  if (address_.renew) {
    Address renewed = address_.renew();
    if (renewed.servers) address_ = std::move(renewed);
  }
  if (address_.servers && !address_.servers->tenure) {
    throw address_.servers->lack_of_primary(address_.shard_name);
  }
  Options options =
      address_.is_users ? address_.options : with_administrative_settings(address_.options);
  bool opened = try_open(options);
  if (!opened && !address_.fallback_password.empty() && PQconnectionUsedPassword(handle_.get())) {
    options["password"] = address_.fallback_password;
    opened = try_open(options);
  }
  if (!opened) fail(PQerrorMessage(handle_.get()));
  PQsetnonblocking(handle_.get(), 1);
  // No setting keeps back the notices that are meant for a router's sessions.
  PQsetNoticeProcessor(handle_.get(), [](void*, const char*) {}, nullptr);
  if (PQserverVersion(handle_.get()) >= 170000) {
    finish(PQsendQuery(handle_.get(), "SET transaction_timeout = 0"));
  }
  if (!address_.servers) return;
  try {
    const std::string& reign = address_.servers->tenure->reign;
    finish(
        PQsendQuery(handle_.get(), fmt::format("SELECT shoal.require_reign('{}')", reign).c_str()));
  } catch (const Error& error) {
    if (handle_) fail(error.what());
    throw;
  }
}

bool Connection::try_open(const Options& options) {
  const auto deadline = Clock::now() + std::min(timeout_, kConnectTimeout);
  handle_.reset(PQconnectStart(format_options(options).c_str()));
  if (PQstatus(handle_.get()) == CONNECTION_BAD) return false;
  for (auto status = PGRES_POLLING_WRITING; status != PGRES_POLLING_OK;) {
    if (!await_socket(status == PGRES_POLLING_READING ? POLLIN : POLLOUT, deadline)) {
      fail("no answer in time");
    }
    status = PQconnectPoll(handle_.get());
    if (status == PGRES_POLLING_FAILED) return false;
  }
  return true;
}

Connection::Result Connection::call(const std::function<Result()>& attempt) {
  if (handle_) {
    const bool outside_transaction = is_idle();
    const auto deadline = Clock::now() + timeout_;
    try {
      if (is_cut_off()) fail("");
      return attempt();
    } catch (const Error&) {
      if (handle_ || !may_reconnect_ || !outside_transaction || stop_.stop_requested() ||
          Clock::now() >= deadline) {
        throw;
      }
    }
  }
  open();
  return attempt();
}

// Waits for every result of what was just sent, and returns the last.
Connection::Result Connection::finish(int sent) {
  PGconn* handle = handle_.get();
  const auto deadline = Clock::now() + timeout_;
  if (!sent) fail(PQerrorMessage(handle));
  Result last(nullptr, PQclear);
  for (;;) {
    while (PQisBusy(handle)) {
      const short events = PQflush(handle) == 1 ? POLLIN | POLLOUT : POLLIN;
      if (!await_socket(events, deadline)) fail("no answer in time");
      if (!PQconsumeInput(handle)) fail(PQerrorMessage(handle));
    }
    Result next(PQgetResult(handle), PQclear);
    if (!next) break;
    last = std::move(next);
    const ExecStatusType status = PQresultStatus(last.get());
    if (status == PGRES_COPY_IN || status == PGRES_COPY_OUT || status == PGRES_COPY_BOTH) break;
  }
  if (PQstatus(handle) != CONNECTION_OK) fail(PQerrorMessage(handle));
  if (PQresultStatus(last.get()) == PGRES_FATAL_ERROR) throw error_of(last.get());
  return last;
}

bool Connection::is_cut_off() const {
  return address_.servers && address_.servers->tenure && address_.servers->tenure->is_over();
}

bool Connection::await_socket(short events, Clock::time_point deadline) {
  pollfd socket{.fd = PQsocket(handle_.get()), .events = events};
  while (!stop_.stop_requested() && !is_cut_off()) {
    const Duration wait = std::clamp(std::chrono::ceil<Duration>(deadline - Clock::now()),
                                     Duration::zero(), kStopCheckInterval);
    if (poll(&socket, 1, static_cast<int>(wait.count())) > 0) return true;
    if (Clock::now() >= deadline) break;
  }
  return false;
}

void Connection::fail(const std::string& reason) {
  const std::string message = fmt::format(
      "could not reach the server at {}:{}: {}", PQhost(handle_.get()), PQport(handle_.get()),
      is_cut_off() ? "it no longer answers as the primary" : reason.substr(0, reason.find('\n')));
  handle_.reset();
  throw Error("08006", message);
}

}  // namespace shoal::metastore
