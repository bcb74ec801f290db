#include "mirror/mirror_plan.h"

#include <fmt/format.h>

#include "base/text.h"

namespace shoal::mirror {
namespace {

std::vector<MirroredTable> read_tables(Connection& source, const std::string& mirror) {
  std::vector<MirroredTable> tables;
  for (const Row& row : source.query(R"(
      WITH t AS MATERIALIZED (
        SELECT relation, keyspace, shoal.locator_sql(relation, 'o.') AS locator,
               shoal.row_digest_sql(relation) AS digest, shoal.stores_with_code(relation) AS runs_code
        FROM shoal.mirrored_tables($1))
      SELECT relation::oid, t.*, names_row, name, quoted, parsed, coalesce(as_key, ''),
             coalesce(equality, ''), is_fixed
      FROM t, shoal.mirrored_columns(relation) WITH ORDINALITY ORDER BY 1, ordinality)",
                                     {mirror})) {
    const auto oid = static_cast<Oid>(std::stoul(*row[0]));
    if (tables.empty() || tables.back().oid != oid) {
      tables.push_back(
          {oid, *row[1], *row[2], *row[3], *row[4], row[5] == "t", row[6] == "t", {}, {}});
      for (const Row& name : source.query("SELECT unnest(shoal.generated_columns($1))", {*row[0]}))
        tables.back().generated.push_back(*name[0]);
    }
    tables.back().columns.push_back(
        {*row[7], *row[8], *row[9], *row[10], *row[11], row[12] == "t"});
  }
  return tables;
}

}  // namespace

MirrorPlan::MirrorPlan(Connection& source, std::int64_t mirror, ShardId shard)
    : id(mirror),
      from(shard),
      name(source.value("SELECT shoal.mirror_name($1)", {std::to_string(id)})),
      tables(read_tables(source, std::to_string(id))) {
  for (const Row& leg : source.query("SELECT to_shard, keyspace, shoal.spell_keys(keys), "
                                     "nullif(to_copy, '{}') FROM shoal.leg "
                                     "WHERE mirror = $1 AND from_shard = $2 ORDER BY 1, 2",
                                     {std::to_string(id), std::to_string(from)})) {
    const auto to = static_cast<ShardId>(std::stoi(*leg[0]));
    if (targets.empty() || targets.back().shard != to) targets.push_back({to, {}});
    targets.back().keys[*leg[1]] = placement::KeySet::parse(*leg[2]);
    for (std::size_t table = 0; leg[3] && table < tables.size(); ++table) {
      if (tables[table].keyspace != *leg[1]) continue;
      parts.push_back(
          {table, to, *leg[3],
           source.value("SELECT shoal.in_keys_sql($1, '', $2)", {tables[table].name, *leg[3]})});
    }
  }
}

changes::Stream open_stream(const Crew& crew, ShardId shard) {
  return {crew.address(shard), crew.enrolment() + ";" + kRowSettings, crew.stop()};
}

void import_snapshot(Connection& shard, const std::string& snapshot) {
  shard.run("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET TRANSACTION SNAPSHOT " +
            quote_literal(snapshot));
}

Rows run_on_rows(Connection& shard, const MirroredTable& table,
                 const MirroredTable::Statement& statement, Tuples rows,
                 std::string_view function) {
  return shard.query(
      fmt::format("SELECT shoal.{}($1, $2, $3, $4)", function),
      {table.name, table.runs_code ? "t" : "f", statement.sql, lists_of(rows, statement.columns)});
}

}  // namespace shoal::mirror
