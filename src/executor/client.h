#pragma once

#include <optional>
#include <string>

#include "backend/borrower.h"
#include "net/stream.h"
#include "wire/protocol.h"

namespace shoal::executor {

// The client's end of a session. Reading and waiting throw a fatal error once it is gone.
class Client {
 public:
  Client(net::Stream& stream, backend::Borrower& borrower) : stream_(stream), borrower_(borrower) {}

  net::Stream& stream() const { return stream_; }

  // The next message, left in place. Looking for it invalidates those read before.
  std::optional<wire::Message> peek(std::size_t limit = wire::kLargestMessage);
  Task<wire::Message> wait_for_message(std::size_t limit = wire::kLargestMessage);
  void consume(const wire::Message& message) { stream_.consume(message.whole.size()); }

  // Parse, Bind and Describe are answered only once a shard has taken the statement, so that an
  // error comes in its right place. These say what is still owed.
  bool owes_parse = false, owes_bind = false, owes_description = false;
  bool in_simple_query = false;  // Which has no NoData.
  bool discards_rows = false;    // Under EXPLAIN ANALYZE.

  void acknowledge_parse();
  void acknowledge_bind();
  // Sends all that is owed. An empty description means no rows.
  void describe(std::string_view row_description = {});

  void send(char type, std::string_view body = {}) { wire::write(stream_.output(), type, body); }
  void forward(std::string_view messages) { stream_.output() += messages; }
  void warn(std::string_view sqlstate, std::string message);
  void flush() { stream_.flush(); }
  bool congested() const { return stream_.congested(); }
  Task<> drain();

 private:
  net::Stream& stream_;
  backend::Borrower& borrower_;
};

}  // namespace shoal::executor
