#include "executor/shared_snapshots.h"

#include "base/text.h"
#include "executor/enlist.h"
#include "sql/lexer.h"
#include "transaction/tally.h"

namespace shoal::executor {
namespace {

constexpr char kSnapshotSeparator = ',';

Error not_a_cut() {
  return unsupported("cannot import a snapshot that is not one of all shards",
                     "Export it with SELECT pg_export_snapshot(), through a router, in a "
                     "REPEATABLE READ transaction.");
}

std::vector<std::string_view> snapshot_ids(std::string_view statement) {
  sql::Lexer lexer(statement);
  sql::Token token = lexer.next();
  while (token.kind != sql::TokenKind::end && !token.is("snapshot")) token = lexer.next();
  const sql::Token literal = lexer.next();
  if (literal.kind != sql::TokenKind::string) {
    throw unsupported("cannot import a snapshot whose id is not a plain string",
                      "Write it in single quotes, with no prefix.");
  }
  std::string_view rest = literal.text.substr(1, literal.text.size() - 2);
  std::vector<std::string_view> ids;
  for (std::size_t end = 0; end != std::string_view::npos; rest.remove_prefix(end + 1)) {
    end = rest.find(kSnapshotSeparator);
    ids.push_back(rest.substr(0, end));
  }
  return ids;
}

}  // namespace

Task<std::string> export_other_snapshots(Context& context) {
  std::string ids;
  if (!context.transaction.has_cut()) co_return ids;
  for (const ShardId shard : context.participants().catalog()->all_shards()) {
    if (shard == kHomeShard) continue;
    backend::Connection& connection = *(co_await context.participants().join(shard))->connection;
    const auto answer = co_await connection.query("SELECT pg_catalog.pg_export_snapshot()");
    ids += kSnapshotSeparator + answer.at(0).at(0).value_or("");
  }
  co_return ids;
}

Task<Outcome> import_snapshots(Context& context, Portal& portal) {
  const auto ids = snapshot_ids(portal.text());
  const auto all = co_await context.participants().join_all(portal.catalog().all_shards());
  Outcome outcome;
  std::vector<backend::Connection*> connections;
  for (transaction::Participant* member : all) {
    const std::string sql = "SET TRANSACTION SNAPSHOT " + quote_literal(ids[connections.size()]);
    if (connections.empty()) {
      member->connection->send_query(sql);
      outcome = co_await relay_answer(context, portal, *member);
      if (ids.size() != all.size()) throw not_a_cut();
    } else {
      co_await transaction::run_on({member}, sql);
    }
    connections.push_back(&*member->connection);
  }
  if (!co_await transaction::tallies_agree(connections)) throw not_a_cut();
  co_return outcome;
}

}  // namespace shoal::executor
