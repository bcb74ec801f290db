#pragma once

#include <optional>
#include <string_view>
#include <variant>
#include <vector>

#include "base/values.h"
#include "changes/lsn.h"

// What a logical replication stream tells, in version 1 of the pgoutput protocol. It sends whole
// committed transactions, in the order of their commits. Events borrow their bytes.
namespace shoal::changes {

struct Begin {
  Lsn commit;  // Where the transaction's commit record starts.
  std::uint32_t xid;
};

struct Commit {
  Lsn end;
};

// Comes before the first change to a table, and again when it may have been altered.
struct Relation {
  struct Column {
    std::string_view name;
    bool is_identity;  // Whether old rows have it.
  };
  Oid table;
  std::vector<Column> columns;
};

struct Cell {
  // A value that is stored out of line is not sent unless it has changed.
  enum Kind : char { kNull = 'n', kUnchanged = 'u', kText = 't' };
  Kind kind = kNull;
  std::string_view text;
};
using Tuple = std::vector<Cell>;

struct Change {
  enum Kind : char { kInsert = 'I', kUpdate = 'U', kDelete = 'D' };
  Kind kind;
  Oid table;
  Tuple before;  // Empty for an insert, and for an update that left the identity as it was.
  Tuple after;   // Empty for a delete.
};

struct Truncate {
  std::vector<Oid> tables;
};

// From pg_logical_emit_message.
struct Note {
  std::string_view prefix;
  std::string_view content;
};

struct Keepalive {
  Lsn sent;  // Every transaction that committed before this has been sent, or is being sent.
  bool wants_reply;
};

// Descriptions of types and origins, and notes outside transactions.
struct Ignored {};

using Event = std::variant<Begin, Commit, Relation, Change, Truncate, Note, Keepalive, Ignored>;

// Reads the body of one CopyData message. Malformed input throws 08P01.
Event decode(std::string_view bytes);

}  // namespace shoal::changes
