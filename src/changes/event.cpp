#include "changes/event.h"

#include <fmt/format.h>

#include "base/error.h"
#include "wire/message.h"

namespace shoal::changes {
namespace {

using wire::Reader;

constexpr std::size_t kTimeSize = 8;

[[noreturn]] void reject(std::string_view what, char code) {
  throw Error("08P01", fmt::format("unexpected {} {} in a replication stream", what, int{code}));
}

Lsn read_lsn(Reader& in) {
  return load_big<Lsn>(&in.bytes(sizeof(Lsn))[0]);
}

Tuple read_tuple(Reader& in) {
  Tuple tuple(in.int16());
  for (Cell& cell : tuple) {
    const char kind = in.byte();
    if (kind != Cell::kNull && kind != Cell::kUnchanged && kind != Cell::kText) {
      reject("kind of value", kind);
    }
    cell.kind = static_cast<Cell::Kind>(kind);
    if (kind == Cell::kText) cell.text = in.bytes(in.int32());
  }
  return tuple;
}

Change read_change(Change::Kind kind, Reader& in) {
  Change change{.kind = kind, .table = in.int32()};
  char part = in.byte();
  if (kind != Change::kInsert && (part == 'K' || part == 'O')) {
    change.before = read_tuple(in);
    if (kind == Change::kDelete) return change;
    part = in.byte();
  }
  if (part != 'N' || kind == Change::kDelete) reject("part of a change", part);
  change.after = read_tuple(in);
  return change;
}

Relation read_relation(Reader& in) {
  Relation relation{.table = in.int32()};
  in.string();  // The schema,
  in.string();  // the name,
  in.byte();    // and the kind of identity.
  relation.columns.resize(in.int16());
  for (Relation::Column& column : relation.columns) {
    column.is_identity = (in.byte() & 1) != 0;
    column.name = in.string();
    in.bytes(8);  // The type and its modifier.
  }
  return relation;
}

Truncate read_truncate(Reader& in) {
  Truncate truncate;
  std::uint32_t count = in.int32();
  in.byte();  // The options.
  for (; count > 0; --count) truncate.tables.push_back(in.int32());
  return truncate;
}

Event read_note(Reader& in) {
  const bool is_transactional = (in.byte() & 1) != 0;
  read_lsn(in);
  const Note note{.prefix = in.string(), .content = in.bytes(in.int32())};
  if (is_transactional) return note;
  return Ignored{};
}

Event read_output(Reader& in) {
  switch (const char type = in.byte()) {
    case 'B': {
      const Lsn commit = read_lsn(in);
      in.bytes(kTimeSize);
      return Begin{.commit = commit, .xid = in.int32()};
    }
    case 'C': {
      in.bytes(1 + sizeof(Lsn));  // Flags, and what Begin has told.
      const Commit commit{.end = read_lsn(in)};
      in.bytes(kTimeSize);
      return commit;
    }
    case Change::kInsert:
    case Change::kUpdate:
    case Change::kDelete:
      return read_change(static_cast<Change::Kind>(type), in);
    case 'R':
      return read_relation(in);
    case 'T':
      return read_truncate(in);
    case 'M':
      return read_note(in);
    case 'O':
    case 'Y':
      in.bytes(in.rest().size());
      return Ignored{};
    default:
      reject("message", type);
  }
}

Event read_frame(Reader& in) {
  const char type = in.byte();
  if (type == 'w') {
    in.bytes(2 * sizeof(Lsn) + kTimeSize);
    return read_output(in);
  }
  if (type != 'k') reject("frame", type);
  const Lsn sent = read_lsn(in);
  in.bytes(kTimeSize);
  return Keepalive{.sent = sent, .wants_reply = in.byte() != 0};
}

}  // namespace

Event decode(std::string_view bytes) {
  Reader in(bytes);
  Event event = read_frame(in);
  in.expect_end();
  return event;
}

}  // namespace shoal::changes
