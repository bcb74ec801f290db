#include "advisor/sample.h"

#include <fmt/format.h>

#include <algorithm>

#include "advisor/borrowed_sql.h"
#include "advisor/ranking.h"
#include "base/text.h"

namespace shoal::advisor {
namespace {

// The server's work goes by the cells that it groups, and its reading by the pages.
constexpr double kCells = 1'500'000;
constexpr double kLeastCells = 30'000;
constexpr double kMostPages = 5000;
constexpr double kLeastPages = 30;
constexpr std::size_t kMostTables = 100;
constexpr std::size_t kMostColumns = 64;
constexpr double kListedValues = 16'384;
constexpr double kLeastListedValues = 256;
constexpr double kCheckedChildren = 20'000;

constexpr std::string_view kColumnQuery =
#include "advisor/sql/column.sql.inc"
    ;

double rows_a_page(const Table& table) {
  constexpr double kGuess = 100, kFewest = 5, kMost = 300;
  return table.rows > 0 ? std::clamp(table.rows / table.pages, kFewest, kMost) : kGuess;
}

double fraction_for(const Table& table, double rows) {
  const double pages = std::clamp(rows / rows_a_page(table), kLeastPages, kMostPages);
  return pages < table.pages ? pages / table.pages : 1;
}

std::string sampled_from(const Table& table, double fraction) {
  // One seed would pick the same pages of every partition, or none.
  return fmt::format("{} {} TABLESAMPLE SYSTEM ({}) {}", table.is_partitioned ? "" : "ONLY",
                     table.sql, 100 * fraction, table.is_partitioned ? "" : "REPEATABLE (1)");
}

// The column that tells best in which order the rows came. Else their places must.
std::optional<std::size_t> clock_of(const Table& table) {
  std::optional<std::size_t> best;
  for (int most = 0; const Column& column : table.columns) {
    const bool is_birth =
        column.is_moment() && lowercase(column.name).find("creat") != std::string::npos;
    const int trust = column.is_numbered ? 3 : is_birth ? 2 : column.is_stamped ? 1 : 0;
    if (trust <= most || !column.is_scalar || column.is_generated) continue;
    most = trust;
    best = static_cast<std::size_t>(&column - table.columns.data());
  }
  return best;
}

// Casts could run the owner's code with the advisor's rights, so other types are only printed.
std::string column_query(const Column& column, std::size_t position, double listed) {
  const auto family = types::family_of(column.base_type);
  const bool is_text = family != types::KeyFamily::integer && family != types::KeyFamily::uuid;
  const std::string value = fmt::format("c{}", position);
  const std::string is_long = fmt::format("pg_column_size({}) > 256", value);
  const std::string key =
      !is_text
          ? value
          : fmt::format("CASE WHEN {} THEN place::text WHEN {} IS NOT NULL THEN concat({}) END",
                        is_long, value, value);
  const std::string_view hash =
      expression_of(is_text                            ? "key_hash(key text)"
                    : family == types::KeyFamily::uuid ? "key_hash(key uuid)"
                                                       : "key_hash(key bigint)");
  return fmt::format(
      fmt::runtime(kColumnQuery), fmt::arg("position", position), fmt::arg("key", key),
      fmt::arg("hash", hash), fmt::arg("is_long", is_long), fmt::arg("listed", std::lround(listed)),
      fmt::arg("order", !is_text || column.is_moment() ? value : key + " COLLATE \"C\""));
}

std::string table_query(const Table& table, const std::vector<std::size_t>& columns,
                        double fraction, double listed) {
  const auto clock = clock_of(table);
  std::vector<std::string> outputs{clock ? quote_name(table.columns[*clock].name) + " AS arrival, 0"
                                         : "ctid AS arrival, tableoid"};
  outputs[0] += " AS part";
  std::vector<std::string> parts;
  for (const std::size_t position : columns) {
    outputs.push_back(fmt::format("{} AS c{}", quote_name(table.columns[position].name), position));
    parts.push_back(column_query(table.columns[position], position, listed));
  }
  return fmt::format(
      "WITH sample AS MATERIALIZED ("
      "  SELECT ctid AS place, (tableoid::int8 << 32) + (ctid::text::point)[0]::int8 AS page, {}"
      "  FROM {}),"
      "few AS MATERIALIZED ("
      "  SELECT *, percent_rank() OVER (PARTITION BY part ORDER BY arrival) AS turn FROM sample"
      "  WHERE hashtid(place) % (SELECT 1 + count(*) / 2000 FROM sample) = 0)"
      "SELECT json_agg(counts) FROM ({}) AS counts",
      fmt::join(outputs, ", "), sampled_from(table, fraction), fmt::join(parts, " UNION ALL "));
}

void read_counts(const nlohmann::json& row, double fraction, Table& table) {
  Counts counts{fraction, row.at("rows"), row.at("distinct_values"), row.at("lone_values"),
                row.at("sightings")};
  for (const auto& value : row.at("heaviest"))
    counts.heaviest.push_back({value.at(0), value.at(1), value.at(2)});
  table.sampled_rows = counts.rows;
  table.rows = counts.rows / fraction;

  Spread spread = estimate_spread(counts);
  if (!row.at("top_value").is_null()) spread.top_value = row.at("top_value").get<std::string>();
  // CLUSTER has put the rows in another order than that of their arrival.
  if (!row.at("rise").is_null() && (!table.is_clustered || clock_of(table)))
    spread.rise = row.at("rise").get<double>();
  spread.long_share = row.at("long_share");
  table.columns.at(row.at("position")).spread = std::move(spread);
}

void sample(Session& session, Table& table, double budget, bool only_keys) {
  std::vector<std::size_t> columns;
  for (std::size_t position = 0; position < table.columns.size(); ++position) {
    const Column& column = table.columns[position];
    if (column.is_hashable() || (!only_keys && column.is_scalar && !column.is_generated))
      columns.push_back(position);
  }
  sort_by_rank(columns, [&](std::size_t at) { return !table.columns[at].is_hashable(); });
  columns.resize(std::min(columns.size(), kMostColumns));
  if (!table.unread.empty() || columns.empty()) return;

  const double cells = std::max(kLeastCells, budget * kCells);
  const double fraction = fraction_for(table, cells / static_cast<double>(columns.size()));
  const double listed = std::max(kLeastListedValues, budget * kListedValues);
  try {
    const nlohmann::json rows =
        table.pages == 0 ? nullptr : session.json(table_query(table, columns, fraction, listed));
    for (const auto& row : rows) read_counts(row, fraction, table);
    if (!rows.empty()) return;
    table.unread = fraction == 1 ? "it is empty" : "the sampled pages hold no rows";
    if (fraction == 1) table.rows = 0;
  } catch (const Error& error) {
    table.unread = reason_to_skip(error);
  }
}

}  // namespace

void sample_table(Session& session, Table& table) {
  sample(session, table, 1, false);
}

void sample_tables(Session& session, Database& database) {
  for (std::size_t rank = 0; Table & table : database.tables) {
    if (rank++ < kMostTables || table.pages == 0) {
      sample(session, table, table.bytes / std::max(database.bytes, 1.0), true);
    } else if (table.unread.empty()) {
      table.unread = fmt::format("only the {} largest tables are sampled", kMostTables);
    }
  }
}

std::optional<bool> find_crossing(Session& session, const Database& database, const ForeignKey& key,
                                  std::size_t child_key, std::size_t parent_key) {
  const Table& child = database.tables[key.child];
  const Table& parent = database.tables[key.parent];
  if (child.pages == 0) return false;
  const auto of = [](const Table& table, std::size_t at) {
    return quote_name(table.columns[at].name);
  };
  std::vector conditions{fmt::format("parent.{} IS DISTINCT FROM child.{}", of(parent, parent_key),
                                     of(child, child_key))};
  for (std::size_t i = 0; i < key.columns.size(); ++i) {
    if (!child.columns[key.columns[i]].is_hashable()) return std::nullopt;
    conditions.push_back(fmt::format("parent.{} = child.{}", of(parent, key.parent_columns[i]),
                                     of(child, key.columns[i])));
  }
  try {
    // OFFSET keeps the planner from reading the whole parent.
    return "t" ==
           session.text(fmt::format("SELECT EXISTS (SELECT FROM (SELECT * FROM {}) AS child "
                                    "WHERE EXISTS (SELECT FROM {} AS parent WHERE {} OFFSET 0))",
                                    sampled_from(child, fraction_for(child, kCheckedChildren)),
                                    parent.sql, fmt::join(conditions, " AND ")));
  } catch (const Error& error) {
    reason_to_skip(error);
    return std::nullopt;
  }
}

}  // namespace shoal::advisor
