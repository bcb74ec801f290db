// Shipped rows have no index, so a correlated subquery would read all of its table for each outer
// row. Instead the table is grouped by the columns that it is correlated on, and joined to the
// outer rows as arrays. The subquery then reads only its own row's arrays.

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "gather/core.h"

namespace shoal::gather {
namespace {

using sql::ExprKind;

// These tell which columns a join has, or which of them a star leaves out.
bool reshapes_columns(const sql::From& from) {
  return from.kind == sql::From::Kind::join &&
         (from.natural || !from.using_columns.empty() || !from.alias.empty() ||
          std::ranges::any_of(from.sides, reshapes_columns));
}

bool add_stars(const sql::From& from, std::vector<std::string>& stars) {
  if (from.kind == sql::From::Kind::join)
    return add_stars(from.sides[0], stars) && add_stars(from.sides[1], stars);
  stars.push_back(quote_name(alias_of(from)) + ".*");
  return !alias_of(from).empty();
}

// Past the grouping, only the columns of GROUP BY are left.
sql::Range served_by(const Select& select) {
  return select.facts.aggregated ? select.outline.rows : select.outline.whole;
}

}  // namespace

void Cutter::offer_lookups(const Table& table, const Select& select) {
  if (std::ranges::any_of(select.query.from, reshapes_columns)) return;
  Host host{.range = sql::range_of_table(*table.from, statement_.tokens()),
            .serves = served_by(select)};
  for (std::size_t i = 0; i < select.query.outputs.size(); ++i) {
    const sql::Expr& output = select.query.outputs[i].value;
    if (output.kind != ExprKind::star || !output.args.empty() || !output.qualifier.empty())
      continue;
    std::vector<std::string> stars;
    const auto add = [&stars](const sql::From& from) { return add_stars(from, stars); };
    if (host.star || !std::ranges::all_of(select.query.from, add)) return;
    host.star.emplace(select.outline.outputs[i], fmt::format("{}", fmt::join(stars, ", ")));
  }
  const planner::Fields& fields = statement_.item(*table.from).fields;
  for (const std::size_t position : table.columns) {
    host.columns[position] =
        quote_name(alias_of(*table.from)) + "." + statement_.quoted(fields.list[position].name);
  }
  hosts_[table.from] = std::move(host);
}

void Cutter::offer_lookups(const Core& core, const Select& select) {
  if (select.facts.aggregated) return;
  for (const auto& [column, position] : core.origins) {
    Host& host = hosts_[column.first];
    host.range = select.outline.rows;
    host.serves = select.outline.whole;
    host.is_whole_from = true;
    host.columns[column.second] = core.reference(position);
  }
}

std::optional<Template> Cutter::look_up(const Table& table, std::size_t input,
                                        const sql::Query& query) {
  const planner::Bindings::Item& item = statement_.item(*table.from);
  const auto is_array = [&](std::size_t position) {
    return item.resolved.relation->columns[position].base_type_sql.ends_with("[]");
  };
  if (!is_shipped(item) || std::ranges::any_of(table.columns, is_array)) return std::nullopt;
  const std::size_t at =
      statement_.tokens().at(static_cast<std::size_t>(table.from->table.location));
  const std::string alias = fmt::format("shoal_lookup_{}", lookups_);

  const Host* host = nullptr;
  std::vector<std::string> keys, conditions;
  for (const auto& [target, source] : equalities_) {
    const auto found = hosts_.find(source.column.first);
    if (target.column.first != table.from || found == hosts_.end() ||
        !found->second.columns.contains(source.column.second) ||
        source.column.first->kind != sql::From::Kind::table || at < found->second.serves.begin ||
        at >= found->second.serves.end ||
        (host != nullptr && host->range.begin != found->second.range.begin)) {
      continue;
    }
    // An outer row must match at most one group.
    const planner::Field& own = item.fields.list[target.column.second];
    const planner::Field& outer =
        statement_.item(*source.column.first).fields.list[source.column.second];
    const planner::Facts& facts = statement_.analysis().facts;
    const auto is_sibling = [&](const planner::Field& field) { return field.item == outer.item; };
    if (!facts[own.var].family || facts[own.var].family != facts[outer.var].family ||
        std::ranges::any_of(statement_.facts(query).inputs.list, is_sibling)) {
      continue;
    }
    host = &found->second;
    conditions.push_back(fmt::format("{}.shoal_key_{} = {}", alias, keys.size(),
                                     host->columns.at(source.column.second)));
    keys.push_back(statement_.quoted(own.name));
  }
  if (host == nullptr) return std::nullopt;

  std::vector<std::string> grouped, columns;
  for (const std::string& key : keys)
    grouped.push_back(fmt::format("{} AS shoal_key_{}", key, grouped.size()));
  for (const std::size_t position : table.columns) {
    const std::string name = statement_.quoted(item.fields.list[position].name);
    grouped.push_back(fmt::format("pg_catalog.array_agg({}) AS shoal_array_{}", name, position));
    columns.push_back(
        fmt::format("pg_catalog.unnest({}.shoal_array_{}) AS {}", alias, position, name));
  }
  Template join(fmt::format(" LEFT JOIN (SELECT {} FROM (", fmt::join(grouped, ", ")));
  join.add_input(input).add(fmt::format(") AS shoal_rows GROUP BY {}) AS {} ON {}",
                                        fmt::join(keys, ", "), alias,
                                        fmt::join(conditions, " AND ")));
  edits_.surround(host->range.begin, host->is_whole_from ? "" : "(",
                  join.add(host->is_whole_from ? "" : ")"));
  if (host->star) edits_.replace(host->star->first, host->star->second);
  ++lookups_;
  return Template(fmt::format("(SELECT {}) AS {}", fmt::join(columns, ", "),
                              quote_name(alias_of(*table.from))));
}

}  // namespace shoal::gather
