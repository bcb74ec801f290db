#pragma once

#include <string>

#include "backend/connection.h"
#include "executor/client.h"
#include "executor/oids.h"
#include "executor/portal.h"

// One statement to one shard, and its answer back.
namespace shoal::executor {

// A field of an error in the extended protocol: the tag of a statement that was complete, and then
// failed to commit. The client gets that first.
constexpr char kTagBeforeCommit = '#';

// An execution, with the home shard's OIDs.
struct Request {
  backend::Statement statement;
  Values values;
  wire::Formats result_formats;
  std::uint32_t max_rows = 0;
  bool describe = false;
  std::string_view portal;
};

// The client's own statement, in the extended protocol.
Request request_for(const Portal& portal, const Client& client);

// Queues Parse and Bind, and says whether a ParseComplete will come.
bool send_binding(backend::Connection& connection, const catalog::Catalog& catalog,
                  const Request& request);
// Queues Describe, if anyone needs it, and Execute.
void send_execution(backend::Connection& connection, const catalog::Catalog& catalog,
                    const Request& request);
// A whole exchange.
void send_request(backend::Connection& connection, const catalog::Catalog& catalog,
                  const Request& request, Client& client);
// The same, as a simple query if the client's was one.
void send_portal(backend::Connection& connection, const Portal& portal, Client& client);

// Adds a row to those that wait in the router. Throws 54000 past the limit on their size.
void hold_row(std::string& rows, const wire::Message& row);

// Passes a shard's answer to the client, but for the message that ends it.
class Relay {
 public:
  // With `hold`, rows are added to it instead, up to a limit.
  Relay(Client& client, const catalog::Catalog& catalog, ShardId shard,
        std::string* hold = nullptr);

  void take(const wire::Message& message);
  // Takes the rest of the exchange, waiting whenever the client falls behind.
  Task<Outcome> pump(backend::Connection& connection);

  Outcome outcome;

 private:
  void take_description(std::string_view body);
  void take_row(wire::Message row);

  Client& client_;
  OidTranslator oids_;
  ShardId shard_;
  std::string* hold_;
  std::vector<Oid> nested_;  // By column, the types of binary values that hold OIDs; often empty.
  std::string translated_;
};

}  // namespace shoal::executor
