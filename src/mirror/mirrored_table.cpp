#include "mirror/mirrored_table.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <functional>

namespace shoal::mirror {
namespace {

using Column = MirroredTable::Column;

ColumnNumbers columns_where(const MirroredTable& table,
                            const std::function<bool(const Column&, std::size_t)>& holds) {
  ColumnNumbers numbers;
  for (std::size_t n = 0; n < table.columns.size(); ++n) {
    if (holds(table.columns[n], n)) numbers.push_back(n);
  }
  return numbers;
}

// Each item is `pattern` with a column's quoted name for {0}, and its number from 1 for {1}.
std::string spell_columns(const MirroredTable& table, const ColumnNumbers& numbers,
                          std::string_view pattern, std::string_view separator = ", ") {
  std::vector<std::string> items;
  for (const std::size_t n : numbers) {
    items.push_back(fmt::format(fmt::runtime(pattern), table.columns[n].quoted, n + 1));
  }
  return fmt::to_string(fmt::join(items, separator));
}

// The rows in $1 as texts. A number past the last column stands for a count.
std::string given_texts(const ColumnNumbers& numbers) {
  std::vector<std::string> lists, aliases;
  for (const std::size_t n : numbers) {
    lists.push_back(
        fmt::format("pg_catalog.unnest(($1::pg_catalog.text[])[{0}:{0}])", lists.size() + 1));
    aliases.push_back(fmt::format("c{}", n + 1));
  }
  return fmt::format("ROWS FROM ({}) WITH ORDINALITY AS given ({}, place)", fmt::join(lists, ", "),
                     fmt::join(aliases, ", "));
}

// OFFSET keeps each text from being read more than once.
std::string given_values(const MirroredTable& table, const ColumnNumbers& numbers) {
  std::string values;
  for (const std::size_t n : numbers) {
    values += n < table.columns.size() ? fmt::format("{} AS c{}, ", table.columns[n].parsed, n + 1)
                                       : fmt::format("c{}::pg_catalog.int8 AS copies, ", n + 1);
  }
  return fmt::format("(SELECT {}place FROM {} OFFSET 0) AS o", values, given_texts(numbers));
}

// Every type has a text, but not every type has an equality.
std::string same_texts(const MirroredTable& table, const ColumnNumbers& numbers) {
  return fmt::format(
      "pg_catalog.concat(ROW({})) COLLATE pg_catalog.\"C\" OPERATOR(pg_catalog.=) "
      "pg_catalog.concat(ROW({}))",
      table.listed(numbers, "t."), spell_columns(table, numbers, "o.c{1}"));
}

std::string same_identity(const MirroredTable& table, const Tuple& sample) {
  std::vector<std::string> conditions;
  for (std::size_t n = 0; n < table.columns.size(); ++n) {
    const Column& column = table.columns[n];
    if (column.equality.empty()) continue;
    conditions.push_back(sample[n].kind == Cell::kNull ? fmt::format("t.{} IS NULL", column.quoted)
                                                       : column.equality);
  }
  if (!table.names_rows) conditions.push_back(same_texts(table, table.all_columns()));
  return fmt::to_string(fmt::join(conditions, " AND "));
}

std::string giving_nothing(const std::string& write) {
  return fmt::format("WITH done AS ({}) SELECT NULL::pg_catalog.text[]", write);
}

}  // namespace

ColumnNumbers MirroredTable::all_columns() const {
  return columns_where(*this, [](const Column&, std::size_t) { return true; });
}

ColumnNumbers MirroredTable::key_columns() const {
  return columns_where(*this, [](const Column& c, std::size_t) { return !c.as_key.empty(); });
}

ColumnNumbers MirroredTable::identity_columns() const {
  return columns_where(
      *this, [this](const Column& c, std::size_t) { return !names_rows || !c.equality.empty(); });
}

std::string MirroredTable::listed(const ColumnNumbers& numbers, std::string_view prefix) const {
  return spell_columns(*this, numbers, std::string(prefix) + "{0}");
}

std::string MirroredTable::shape_of(const Tuple& row) const {
  std::string shape;
  for (std::size_t n = 0; n < columns.size(); ++n) {
    const bool matters = row[n].kind == Cell::kUnchanged || !columns[n].equality.empty();
    shape += static_cast<char>(matters ? row[n].kind : Cell::kText);
  }
  return shape;
}

MirroredTable::Statement MirroredTable::locating() const {
  const ColumnNumbers numbers = key_columns();
  std::string keys;
  for (const std::size_t n : numbers) {
    keys += fmt::format("{} AS {}, ", columns[n].as_key, columns[n].quoted);
  }
  keys.resize(keys.size() - 2);
  return {fmt::format("SELECT ARRAY(SELECT pg_catalog.encode({}, 'hex') "
                      "FROM {}, LATERAL (SELECT {}) AS o ORDER BY given.place)",
                      locator_sql, given_texts(numbers), keys),
          numbers};
}

MirroredTable::Statement MirroredTable::inserting() const {
  const ColumnNumbers numbers = all_columns();
  return {
      giving_nothing(fmt::format("INSERT INTO {} ({}) OVERRIDING SYSTEM VALUE SELECT {} FROM {}",
                                 name, listed(numbers), spell_columns(*this, numbers, "o.c{1}"),
                                 given_values(*this, numbers))),
      numbers};
}

MirroredTable::Statement MirroredTable::naming() const {
  const ColumnNumbers numbers = all_columns();
  return {fmt::format("(SELECT {} FROM {})", spell_columns(*this, numbers, "o.c{1} AS {0}"),
                      given_values(*this, numbers)),
          numbers};
}

MirroredTable::Statement MirroredTable::deleting(const Tuple& sample) const {
  ColumnNumbers numbers = identity_columns();
  if (names_rows) {
    return {giving_nothing(fmt::format("DELETE FROM ONLY {} AS t USING {} WHERE {}", name,
                                       given_values(*this, numbers), same_identity(*this, sample))),
            numbers};
  }
  numbers.push_back(columns.size());
  return {giving_nothing(fmt::format(
              "DELETE FROM ONLY {0} WHERE ctid OPERATOR(pg_catalog.=) ANY (ARRAY("
              "SELECT tuple FROM (SELECT t.ctid, o.copies, "
              "pg_catalog.row_number() OVER (PARTITION BY o.place) FROM ONLY {0} AS t, {1} "
              "WHERE {2}) AS found (tuple, copies, n) WHERE n OPERATOR(pg_catalog.<=) copies))",
              name, given_values(*this, numbers), same_identity(*this, sample))),
          numbers};
}

std::optional<MirroredTable::Statement> MirroredTable::updating(const Tuple& sample) const {
  const auto is_known = [&](const Column&, std::size_t n) {
    return sample[n].kind != Cell::kUnchanged;
  };
  const ColumnNumbers known = columns_where(*this, is_known);
  const ColumnNumbers set = columns_where(*this, [&](const Column& c, std::size_t n) {
    return is_known(c, n) && c.equality.empty() && !c.is_fixed;
  });
  if (!names_rows || set.empty()) return std::nullopt;
  const ColumnNumbers fixed = columns_where(
      *this, [](const Column& c, std::size_t) { return c.is_fixed && c.equality.empty(); });
  return Statement{
      fmt::format("WITH done AS (UPDATE ONLY {} AS t SET {} FROM {} WHERE {}{} RETURNING o.place) "
                  "SELECT ARRAY(SELECT place::pg_catalog.text FROM done)",
                  name, spell_columns(*this, set, "{0} = o.c{1}"), given_values(*this, known),
                  same_identity(*this, sample),
                  spell_columns(*this, fixed, " AND t.{0} OPERATOR(pg_catalog.=) o.c{1}", "")),
      known};
}

MirroredTable::Statement MirroredTable::reading(const Tuple& sample) const {
  const ColumnNumbers numbers = identity_columns();
  const std::string texts = spell_columns(
      *this, all_columns(),
      "CASE pg_catalog.num_nulls(t.{0}) WHEN 0 THEN pg_catalog.concat(t.{0}) COLLATE \"C\" END");
  return {fmt::format("SELECT (SELECT ARRAY[{}] FROM ONLY {} AS t, {} WHERE {} LIMIT 1)", texts,
                      name, given_values(*this, numbers), same_identity(*this, sample)),
          numbers};
}

MirroredTable::Statement MirroredTable::seeking(const Tuple& sample) const {
  const ColumnNumbers numbers = all_columns();
  return {fmt::format("SELECT ARRAY(SELECT '' FROM ONLY {} AS t, {} WHERE {} AND {} "
                      "LIMIT 1 FOR SHARE OF t)",
                      name, given_values(*this, numbers), same_identity(*this, sample),
                      same_texts(*this, numbers)),
          numbers};
}

}  // namespace shoal::mirror
