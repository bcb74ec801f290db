// The shards run all of a SELECT, each up to the end of the page.

#include <fmt/format.h>

#include <algorithm>

#include "gather/cutter.h"

namespace shoal::gather {
namespace {

// A SELECT's outputs, followed by the keys that are not among them.
class Keys {
 public:
  Keys(const Select& select, const Statement& statement)
      : select_(select), statement_(statement), width_(select.facts.outputs.list.size()) {
    for (std::size_t i = 0; i < select.outline.outputs.size(); ++i) {
      if (select.query.outputs[i].value.kind == sql::ExprKind::star) continue;
      columns_.emplace(statement.tokens().normalized(select.outline.outputs[i]),
                       select.facts.first_output[i]);
    }
  }

  std::size_t column_of(const sql::Expr& key, sql::Range range) {
    if (const auto output = sorted_output(key, select_, statement_)) return *output;
    const auto [found, added] = columns_.emplace(statement_.tokens().normalized(range), width_);
    if (added) hidden_ += fmt::format(", {} AS shoal_key_{}", statement_[range], width_++);
    return found->second;
  }
  const std::string& hidden() const { return hidden_; }
  std::size_t width() const { return width_; }

 private:
  const Select& select_;
  const Statement& statement_;
  std::size_t width_;
  std::map<std::string, std::size_t> columns_;
  std::string hidden_;
};

void add_item(std::string& list, std::string_view opening, std::string_view item) {
  list.append(list.empty() ? opening : ", ").append(item);
}

std::shared_ptr<const planner::ScanOrder> scan_of(const Select& select,
                                                  const Statement& statement) {
  std::vector<planner::SortedColumn> sorted;
  for (std::size_t i = 0; i < select.query.order_by.size(); ++i) {
    const sql::Expr& key = select.query.order_by[i];
    const auto output = sorted_output(key, select, statement);
    const planner::Field* field =
        output ? &select.facts.outputs.list[*output] : field_of(key, statement);
    if (field == nullptr || field->nullable) break;
    const sql::SortItem& item = select.outline.order_by[i];
    sorted.push_back({field->var, item.descending, item.nulls_first});
  }
  return planner::ScanOrder::make(sorted, statement.analysis(), statement.names());
}

std::optional<Merge> merge_of(const Select& select, std::vector<SortKey> keys,
                              const std::string& input, std::size_t width) {
  const sql::Outline& outline = select.outline;
  const std::vector<sql::Expr>& limits = select.query.limits;
  const auto count =
      outline.count ? planner::to_constant(limits.front(), true) : planner::Constant{};
  const auto offset =
      outline.offset ? planner::to_constant(limits.back(), true) : planner::Constant{};
  if (!count || !offset || std::ranges::any_of(outline.order_by, &sql::SortItem::by_operator)) {
    return std::nullopt;
  }
  std::string list = column_list(select.facts.outputs.list.size());
  for (const SortKey& key : keys) list += fmt::format(", c{}", key.column);
  return Merge{fmt::format("SELECT {} FROM ({}) AS page ({})", list, input, column_list(width)),
               std::move(keys), *count, *offset, outline.with_ties};
}

}  // namespace

std::string column_list(std::size_t count) {
  std::string list;
  for (std::size_t i = 0; i < count; ++i) list += fmt::format("{}c{}", i == 0 ? "" : ", ", i);
  return list;
}

bool Cutter::cut_sorted(const Select& select) {
  const sql::Query& query = select.query;
  const sql::Outline& outline = select.outline;
  const sql::Range paging{outline.paging.empty() ? 0 : outline.paging.front().begin,
                          outline.paging.empty() ? 0 : outline.paging.back().end};
  if (!has_known_outputs(select) || !statement_.tables_in(paging).empty() ||
      (select.facts.returns_sets && !query.distinct_on.empty())) {
    return false;
  }

  Keys keys(select, statement_);
  std::vector<SortKey> sort_keys;
  std::string shard_order, order, shard_distinct, distinct;
  for (std::size_t i = 0; i < outline.order_by.size(); ++i) {
    const sql::SortItem& item = outline.order_by[i];
    const std::size_t column = keys.column_of(query.order_by[i], item.key);
    const std::string direction = item.order.empty() ? "" : " " + statement_[item.order];
    sort_keys.push_back({column, item.descending, item.nulls_first});
    add_item(shard_order, " ORDER BY ", fmt::format("{}{}", column + 1, direction));
    add_item(order, " ORDER BY ", fmt::format("page.c{}{}", column, direction));
  }
  for (std::size_t i = 0; i < outline.distinct_on.size(); ++i) {
    const std::size_t column = keys.column_of(query.distinct_on[i], outline.distinct_on[i]);
    add_item(shard_distinct, "DISTINCT ON (", std::to_string(column + 1));
    add_item(distinct, "DISTINCT ON (", fmt::format("page.c{}", column));
  }
  if (!distinct.empty()) {
    shard_distinct += ") ";
    distinct += ") ";
  } else if (query.distinct) {
    shard_distinct = "DISTINCT ";
  }

  const auto spaced = [this](sql::Range range) {
    return range.empty() ? "" : " " + statement_[range];
  };
  auto placed = statement_.place(
      fmt::format("{}SELECT {}{}{}{}{}{}{}",
                  outline.with.empty() ? "" : statement_[outline.with] + " ", shard_distinct,
                  statement_[outline.select_list], keys.hidden(), spaced(outline.before_sort),
                  shard_order, shard_limit(select, statement_), spaced(outline.locking)),
      true);
  // Rows beyond the page must not be locked, nor have their effects.
  if (!placed || placed->shares_groups || (placed->writes && outline.count)) return false;

  if (&query == &statement_.query() && !placed->shares_duplicates && !placed->writes) {
    plan_.merge = merge_of(select, std::move(sort_keys), placed->input.sql, keys.width());
    if (plan_.merge) plan_.merge->scan = scan_of(select, statement_);
  }
  const bool repeats_distinct = placed->shares_duplicates && distinct.empty();
  const std::size_t input = add_input(std::move(placed->input), select);
  shipped_queries_[&query] = input;

  std::string outputs;
  for (std::size_t i = 0; i < select.facts.outputs.list.size(); ++i) {
    add_item(outputs, "",
             fmt::format("c{} AS {}", i, statement_.quoted(select.facts.outputs.list[i].name)));
  }
  Template finish("SELECT " + distinct + outputs + " FROM (");
  if (repeats_distinct) {
    finish.add("SELECT DISTINCT * FROM (").add_input(input).add(") AS pages");
  } else {
    finish.add_input(input);
  }
  finish.add(") AS page (").add(column_list(keys.width())).add(")").add(order);
  for (const sql::Range clause : outline.paging) finish.add(spaced(clause));
  edits_.replace(outline.whole, std::move(finish));
  return true;
}

}  // namespace shoal::gather
