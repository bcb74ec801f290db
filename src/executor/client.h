#pragma once

#include <functional>
#include <optional>
#include <string>

#include "backend/borrower.h"
#include "net/stream.h"
#include "wire/protocol.h"

namespace shoal::executor {

// The client's end of a session. Reading and waiting throw a fatal error once it is gone.
class Client {
 public:
  using RowTaker = std::function<void(const wire::Message& row)>;

  // While it lasts, the DataRow messages that are forwarded go to `take` instead. What `take`
  // forwards goes where it would have gone before.
  class Diversion {
   public:
    Diversion(Client& client, RowTaker take)
        : client_(client), take_(std::move(take)), outer_(std::exchange(client.diversion_, this)) {}
    Diversion(const Diversion&) = delete;
    ~Diversion() { client_.diversion_ = outer_; }

    void take(const wire::Message& row);

   private:
    Client& client_;
    RowTaker take_;
    Diversion* outer_;
  };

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
  ShardId source_of_rows = 0;    // Of the last that was relayed.

  void acknowledge_parse();
  void acknowledge_bind();
  // Sends all that is owed. An empty description means no rows.
  void describe(std::string_view row_description = {});

  void send(char type, std::string_view body = {}) { wire::write(stream_.output(), type, body); }
  void forward(std::string_view messages) {
    if (diversion_ != nullptr) return divert(messages);
    stream_.output() += messages;
  }
  void warn(std::string_view sqlstate, std::string message);
  void flush() { stream_.flush(); }
  bool congested() const { return stream_.congested(); }
  Task<> drain();

 private:
  void divert(std::string_view messages);

  net::Stream& stream_;
  backend::Borrower& borrower_;
  Diversion* diversion_ = nullptr;
};

}  // namespace shoal::executor
