#include "gather/statement.h"

#include <algorithm>

#include "base/text.h"
#include "planner/refusal.h"

namespace shoal::gather {
namespace {

sql::Query parse_query(std::string_view text, const planner::Names& names) {
  sql::Statement statement = sql::parse(text, names.dialect()).value();
  auto* query = std::get_if<sql::Query>(&statement.body);
  if (query == nullptr || statement.explain != sql::Statement::Explain::no) {
    throw planner::needs_one_shard("this kind of statement");
  }
  return std::move(*query);
}

int use_location(const Use& use) {
  return use.expr->location;
}

int table_location(const sql::From* table) {
  return table->table.location;
}

template <typename T>
std::span<const T> within(const std::vector<T>& sorted, sql::Span span, auto location) {
  return {std::ranges::lower_bound(sorted, static_cast<int>(span.begin), {}, location),
          std::ranges::lower_bound(sorted, static_cast<int>(span.end), {}, location)};
}

}  // namespace

Statement::Statement(std::string text, const planner::Context& context)
    : text_(std::move(text)),
      request_(text_, context),
      tokens_(request_.lexer()),
      query_(parse_query(text_, names())),
      analysis_(planner::analyze(query_, text_, names(), {.binds = true})) {
  std::ranges::sort(analysis_.bindings.uses, {}, use_location);
  for (const Use& use : analysis_.bindings.uses) {
    uses_by_item_[use.field ? use.field->item : nullptr].push_back(&use);
    if (!use.expr->schema.empty()) uses_with_schema_.push_back(&use);
  }
  for (const auto& [table, bound] : analysis_.bindings.items) tables_.push_back(table);
  std::ranges::sort(tables_, {}, table_location);
}

std::string Statement::operator[](sql::Range range) const {
  if (range.empty()) return "";
  const sql::Span span = tokens_.span(range);
  return text_.substr(span.begin, span.end - span.begin);
}

std::size_t Statement::token_of(const sql::Expr& expr) const {
  return tokens_.at(static_cast<std::size_t>(expr.location));
}

sql::Range Statement::range_of(const Use& use) const {
  const std::size_t begin = token_of(*use.expr);
  return {begin, tokens_.after_name(begin)};
}

std::span<const Use* const> Statement::uses_of(const sql::From* item) const {
  const auto found = uses_by_item_.find(item);
  if (found == uses_by_item_.end()) return {};
  return found->second;
}

std::span<const Use> Statement::uses_in(sql::Range range) const {
  if (range.empty()) return {};
  return within(analysis_.bindings.uses, tokens_.span(range), use_location);
}

std::span<const sql::From* const> Statement::tables_in(sql::Range range) const {
  if (range.empty()) return {};
  return within(tables_, tokens_.span(range), table_location);
}

bool Statement::reads_outside(sql::Range range, std::size_t depth) const {
  return reads_ctes_outside(range, depth) ||
         std::ranges::any_of(uses_in(range), [depth](const Use& use) { return use.depth < depth; });
}

bool Statement::reads_ctes_outside(sql::Range range, std::size_t depth) const {
  return std::ranges::any_of(tables_in(range), [&](const sql::From* table) {
    return item(*table).cte != nullptr && item(*table).cte_depth < depth;
  });
}

std::string Statement::quoted(std::string_view name) const {
  return names().client_text(quote_name(name));
}

std::optional<Placed> Statement::place(std::string sql, bool is_part) const {
  const planner::Request request(sql, names().context());
  planner::Analysis analysis;
  try {
    analysis = planner::analyze(parse_query(sql, names()), sql, names(), {.is_part = is_part});
  } catch (const Error& error) {
    if (error.sqlstate() == "42601") return std::nullopt;
    throw;
  }
  const planner::Footprint& footprint = analysis.footprint;
  Placed placed{{.route = planner::home_route(),
                 .sharded = footprint.effects.uses_sharded,
                 .repeatable = footprint.volatile_calls == 0 && !footprint.effects.writes},
                footprint.effects.writes,
                analysis.shares_groups,
                analysis.shares_duplicates};
  if (placed.input.sharded) {
    const planner::Reach reach = planner::reach_of(analysis, request);
    if (reach.is_obstructed(reach.route->shards({}))) return std::nullopt;
    placed.input.route = reach.route;
  }
  placed.input.sql = std::move(sql);
  return placed;
}

bool Statement::is_volatile(const std::string& sql) const {
  return planner::analyze(parse_query(sql, names()), sql, names()).footprint.volatile_calls > 0;
}

bool Statement::can_afford(sql::Range range) {
  constexpr std::size_t kFreeTokens = 20'000;
  constexpr std::size_t kMostReadings = 8;
  tokens_tried_ += range.size();
  return tokens_tried_ <= kFreeTokens + kMostReadings * tokens_.size();
}

bool is_shipped(const planner::Bindings::Item& item) {
  return item.resolved.relation != nullptr && !item.resolved.relation->columns.empty();
}

const std::string& alias_of(const sql::From& table) {
  return table.alias.empty() ? table.table.name : table.alias;
}

}  // namespace shoal::gather
