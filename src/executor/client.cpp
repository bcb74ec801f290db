#include "executor/client.h"

namespace shoal::executor {
namespace {

using namespace wire::from_server;

Error client_gone() {
  return Error("08006", "connection to client lost").fatal();
}

// As in PostgreSQL, only messages that carry statements or data may be long.
std::size_t longest_message(std::string_view input) {
  namespace client = wire::from_client;
  switch (input.empty() ? client::kQuery : input[0]) {
    case client::kQuery:
    case client::kParse:
    case client::kBind:
    case client::kFunctionCall:
    case client::kCopyData:
      return wire::kLargestMessage - 1;
    default:
      return 10'000;
  }
}

}  // namespace

std::optional<wire::Message> Client::peek(std::size_t limit) {
  if (borrower_.evicted) throw backend::Borrower::eviction();
  do {
    const std::string_view input = stream_.input();
    if (const auto message = wire::peek(input, std::min(limit, longest_message(input))))
      return message;
  } while (stream_.fill());
  if (!stream_.end_reason().empty()) throw client_gone();
  return std::nullopt;
}

Task<wire::Message> Client::wait_for_message(std::size_t limit) {
  for (;;) {
    if (const auto message = peek(limit)) co_return *message;
    co_await borrower_.signal.wait();
  }
}

void Client::acknowledge_parse() {
  if (std::exchange(owes_parse, false)) send(kParseComplete);
}

void Client::acknowledge_bind() {
  acknowledge_parse();
  if (std::exchange(owes_bind, false)) send(kBindComplete);
}

void Client::describe(std::string_view row_description) {
  acknowledge_bind();
  if (!std::exchange(owes_description, false)) return;
  if (!row_description.empty()) {
    send(kRowDescription, row_description);
  } else if (!in_simple_query) {
    send(kNoData);
  }
}

void Client::Diversion::take(const wire::Message& row) {
  client_.diversion_ = outer_;
  take_(row);
  client_.diversion_ = this;
}

void Client::divert(std::string_view messages) {
  while (!messages.empty()) {
    const wire::Message message = wire::pop(messages);
    if (message.type() == kDataRow) {
      diversion_->take(message);
    } else {
      stream_.output() += message.whole;
    }
  }
}

void Client::warn(std::string_view sqlstate, std::string message) {
  wire::write_error(stream_.output(), kNotice,
                    Error(sqlstate, std::move(message)).severity("WARNING"));
}

Task<> Client::drain() {
  flush();
  while (congested()) {
    if (borrower_.evicted) throw backend::Borrower::eviction();
    co_await borrower_.signal.wait();
  }
  if (stream_.write_failed()) throw client_gone();
}

}  // namespace shoal::executor
