// INSERT ... SELECT from a source without tables, such as unnest($1, $2). The home shard runs the
// source to find the rows' slots and to draw their ids. Then each shard that gets rows runs it
// again, and keeps its own.

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "base/text.h"
#include "planner/insert_text.h"

namespace shoal::planner {
namespace {

using sql::Expr;
using sql::ExprKind;
using Columns = std::vector<const catalog::Column*>;

// The columns that the source fills, in order. Null for one that does not exist.
Columns given_columns(const sql::Query& insert, const catalog::Relation& table, std::size_t width,
                      const Names& names) {
  Columns columns;
  for (const std::string& name : insert.columns) {
    const auto found =
        std::ranges::find(table.columns, names.spelling(name), &catalog::Column::name);
    columns.push_back(found == table.columns.end() ? nullptr : &*found);
  }
  for (std::size_t i = 0; insert.columns.empty() && i < width; ++i) {
    columns.push_back(i < table.columns.size() ? &table.columns[i] : nullptr);
  }
  return columns;
}

// The columns left out whose defaults the home shard computes.
Columns drawn_columns(const catalog::Relation& table, const Columns& given, const Names& names) {
  Columns columns;
  for (const catalog::Column& column : table.columns) {
    if (std::ranges::count(given, &column) == 0 && evaluates_default(table, column, names)) {
      columns.push_back(&column);
    }
  }
  return columns;
}

// Among the source's columns. Nothing for a star, or between two.
std::optional<std::size_t> position_of(const sql::Query& source, std::size_t output,
                                       std::size_t width) {
  const auto is_star = [](const sql::Target& target) {
    return target.value.kind == ExprKind::star;
  };
  const std::span outputs(source.outputs);
  if (std::ranges::none_of(outputs.first(output + 1), is_star)) return output;
  if (std::ranges::any_of(outputs.subspan(output), is_star)) return std::nullopt;
  return width - (outputs.size() - output);
}

// An INSERT gives these its column's type, whereas a subquery would make them text.
bool is_untyped(const Expr& expr) {
  return expr.kind == ExprKind::string || expr.kind == ExprKind::null;
}

// Where errors point. An operator's own location is that of its symbol.
std::size_t start_of(const Expr& expr) {
  const auto own = static_cast<std::size_t>(expr.location);
  return expr.args.empty() ? own : std::min(own, start_of(expr.args[0]));
}

// Finds out whether expressions could give another value on each shard.
struct Variation {
  const Names& names;
  Footprint footprint;

  bool found() const { return footprint.volatile_calls > 0 || footprint.reads_clock_when_parsed; }

  void visit(const Expr& expr) {
    const bool is_call = expr.kind == ExprKind::call;
    if (is_call) {
      footprint.add_call(expr, names);
    } else if (expr.kind == ExprKind::string) {
      footprint.add_string(expr.text);
    } else {
      footprint.add_operator(expr.text, names);
    }
    footprint.reads_clock_when_parsed |=
        expr.kind == ExprKind::clock_value ||
        (is_call && (expr.text == "now" || expr.text == "transaction_timestamp" ||
                     expr.text == "statement_timestamp"));
    sql::for_each_operand(expr, [this](const Expr& operand) { visit(operand); });
    if (expr.query)
      sql::for_each_clause(*expr.query, [this](const Expr& part, sql::Clause) { visit(part); });
  }
};

// Every shard must find the same rows with the same keys. Their other columns may vary, since
// only one shard keeps each row.
bool gives_same_keys(const sql::Query& insert, std::size_t key, std::size_t width,
                     const Names& names) {
  const sql::Query& source = insert.inputs[0];
  const bool plain = !source.distinct && source.distinct_on.empty() && source.group_by.empty() &&
                     source.order_by.empty();
  std::vector<const Expr*> free;
  for (std::size_t i = 0; plain && i < source.outputs.size(); ++i) {
    if (position_of(source, i, width).value_or(key) != key)
      free.push_back(&source.outputs[i].value);
  }
  bool same = true;
  const auto judge = [&](const Expr& expr, sql::Clause) {
    Variation variation{names};
    variation.visit(expr);
    if (variation.found())
      same &= !variation.footprint.returns_sets && std::ranges::count(free, &expr) > 0;
  };
  for (const sql::Cte& cte : insert.with) sql::for_each_clause(*cte.query, judge);
  sql::for_each_clause(source, judge);
  return same;
}

std::string owned_slots(const placement::Keyspace& keyspace, ShardId shard) {
  std::string ranges;
  const auto& owners = keyspace.owners;
  for (auto at = std::ranges::find(owners, shard); at != owners.end();) {
    const auto end =
        std::find_if(at, owners.end(), [shard](ShardId owner) { return owner != shard; });
    ranges += fmt::format("{}[{},{})", ranges.empty() ? "" : ",", at - owners.begin(),
                          end - owners.begin());
    at = std::find(end, owners.end(), shard);
  }
  return "'{" + ranges + "}'::pg_catalog.int4multirange";
}

class FilteredInsert final : public InsertRoute {
 public:
  FilteredInsert(const sql::Query& insert, Analysis& analysis, const Request& request)
      : source_(locate_insert(insert, request)),
        keyspace_(request.names.catalog().keyspaces[analysis.split_target->keyspace]),
        route_(route_parts(analysis, request.names)),
        obstacle_(analysis.obstacle),
        outputs_(analysis.source_width, {source_.values.begin, source_.values.begin}),
        returns_rows_(!insert.outputs.empty()) {
    const catalog::Relation& table = *analysis.split_target;
    const Names& names = request.names;
    Columns columns = given_columns(insert, table, width(), names);
    // The shards are left to reject a value for a column that is GENERATED ALWAYS.
    const bool may_override = insert.overriding == sql::Overriding::none &&
                              std::ranges::count(columns, 'a', &catalog::Column::identity) == 0;
    for (const catalog::Column* column : drawn_columns(table, columns, names)) {
      columns.push_back(column);
      drawn_.push_back({default_sql(table, *column, names), key_cast({*family_of(column->type)})});
      overrides_ |= may_override && column->identity == 'a';
    }
    for (std::size_t i = insert.columns.size(); i < columns.size(); ++i) {
      added_names_ += (i == 0 ? "" : ", ") + names.client_text(quote_name(columns[i]->name));
    }
    const auto key = std::ranges::find(columns, &table.columns[table.key[0]]);
    slot_sql_ =
        fmt::format("shoal.slot({}{}{})",
                    key == columns.end() ? "NULL" : fmt::format("c{}", key - columns.begin()),
                    key_cast(table.key_type), storing_cast(table.key_type));
    find_outputs(insert.inputs[0], request);
  }

  std::optional<ShardId> whole(Values parameters) const override {
    const ShardSet shards = route_.shards(parameters);
    if (shards.size() > 1 && obstacle_) throw Error(*obstacle_);
    return shards.size() == 1 && drawn_.empty() ? std::optional(shards[0]) : std::nullopt;
  }

  // One row of arrays: the slots, and then each drawn column.
  std::optional<Piece> evaluation(Values /*parameters*/) const override {
    PieceBuilder query(source_);
    query.copy({0, source_.verb});
    query.add(fmt::format("SELECT pg_catalog.array_agg({}{})", returns_rows_ ? "" : "DISTINCT ",
                          slot_sql_));
    std::vector<std::string> defaults;
    for (std::size_t i = 0; i < drawn_.size(); ++i) {
      query.add(fmt::format(", pg_catalog.array_agg(c{} ORDER BY place)", width() + i));
      defaults.push_back(fmt::format("({}){}", drawn_[i].sql, drawn_[i].cast));
    }
    add_rows(defaults, query);
    return query.finish();
  }

  Split split(Values /*parameters*/, const Rows& evaluated) const override {
    const auto& arrays = evaluated.at(0);
    const std::vector<ShardId> owners = owners_of(arrays.at(0).value_or(""));
    ShardSet shards;
    for (const ShardId owner : owners) add_shard(shards, owner);
    if (shards.empty()) shards.push_back(kHomeShard);

    // The elements have a fixed width, so a subscript takes no search.
    std::vector<std::string> drawn;
    drawn.reserve(drawn_.size());
    for (std::size_t i = 0; i < drawn_.size(); ++i) {
      drawn.push_back(fmt::format("('{}'{}[])[pg_catalog.row_number() OVER ()]",
                                  arrays.at(i + 1).value_or("{}"), drawn_[i].cast));
    }
    Split result;
    for (const ShardId shard : shards) result.pieces.emplace_back(shard, piece(shard, drawn));
    for (std::size_t row = 0; returns_rows_ && row < owners.size(); ++row) {
      result.row_pieces.push_back(
          static_cast<std::size_t>(std::ranges::lower_bound(shards, owners[row]) - shards.begin()));
    }
    return result;
  }

 private:
  struct Drawn {
    std::string sql;
    std::string_view cast;
  };

  std::size_t width() const { return outputs_.size(); }

  void find_outputs(const sql::Query& source, const Request& request) {
    for (std::size_t i = 0; i < source.outputs.size(); ++i) {
      const Expr& value = source.outputs[i].value;
      const std::optional<std::size_t> position = position_of(source, i, width());
      const std::size_t start = start_of(value);
      if (!position || start >= request.text.size()) continue;
      outputs_.at(*position) = {start,
                                is_untyped(value) ? request.lexer(start).next().end() : start};
    }
  }

  std::vector<ShardId> owners_of(std::string_view slots) const {
    std::vector<ShardId> owners;
    const char* const end = slots.data() + slots.size();
    for (const char* at = slots.data(); end - at > 1;) {
      std::size_t slot = 0;
      at = std::from_chars(at + 1, end, slot).ptr;
      owners.push_back(keyspace_.owners.at(slot));
    }
    return owners;
  }

  // A FROM clause with the columns c0, c1 and so on: the source's, and then `extra`. The UNION
  // rejects a source whose stars stand for more columns than the INSERT has.
  void add_rows(const std::vector<std::string>& extra, PieceBuilder& to) const {
    to.add(extra.empty() ? " FROM (SELECT *"
                         : " FROM (SELECT *, pg_catalog.row_number() OVER () AS place");
    for (std::size_t i = 0; i < extra.size(); ++i)
      to.add(fmt::format(", {} AS c{}", extra[i], width() + i));
    to.add(" FROM ((").copy(source_.values).add(") UNION ALL SELECT NULL");
    for (std::size_t i = 1; i < width(); ++i) to.add(", NULL");
    to.add(" WHERE false) AS shoal_source (c0");
    for (std::size_t i = 1; i < width(); ++i) to.add(fmt::format(", c{}", i));
    to.add(")) AS shoal_rows");
  }

  Piece piece(ShardId shard, const std::vector<std::string>& drawn) const {
    PieceBuilder to(source_);
    const std::size_t list_end = source_.columns_end.value_or(source_.overriding.begin);
    to.copy({0, list_end}).add(source_.columns_end ? added_names_ : "(" + added_names_ + ") ");
    to.copy({list_end, source_.overriding.end}).add(overrides_ ? " OVERRIDING SYSTEM VALUE" : "");
    for (std::size_t i = 0; i < width() + drawn.size(); ++i) {
      to.add(i == 0 ? " SELECT " : ", ");
      const sql::Span output = i < width() ? outputs_[i] : sql::Span{};
      to.copy(output).add(output.begin == output.end ? fmt::format("c{}", i) : "");
    }
    add_rows(drawn, to);
    to.add(fmt::format(" WHERE {} OPERATOR(pg_catalog.<@) {} ", slot_sql_,
                       owned_slots(keyspace_, shard)));
    return to.copy({source_.values.end, source_.text.size()}).finish();
  }

  InsertText source_;
  const placement::Keyspace& keyspace_;
  KeyRoute route_;
  std::optional<Error> obstacle_;
  // Where each column of the source begins. Empty but for untyped literals, which are repeated.
  std::vector<sql::Span> outputs_;
  std::vector<Drawn> drawn_;
  std::string added_names_;  // To the client's column list, or in place of one.
  std::string slot_sql_;
  bool returns_rows_;
  bool overrides_ = false;
};

}  // namespace

bool can_filter_source(const sql::Query& insert, const catalog::Relation& table, std::size_t width,
                       const Names& names) {
  const sql::Query& source = insert.inputs[0];
  const Columns given = given_columns(insert, table, width, names);

  const auto has_fixed_width = [](const catalog::Column* column) {
    return family_of(column->type).value_or(types::KeyFamily::text) != types::KeyFamily::text;
  };
  if (width == 0 || given.size() != width || source.outputs.size() > width ||
      !insert.subscripts.empty() || insert.overriding == sql::Overriding::user_value ||
      std::ranges::count(given, nullptr) > 0 ||
      !std::ranges::all_of(drawn_columns(table, given, names), has_fixed_width)) {
    return false;
  }
  const auto key = std::ranges::find(given, &table.columns[table.key[0]]) - given.begin();
  return gives_same_keys(insert, static_cast<std::size_t>(key), width, names);
}

Action plan_insert_select(const sql::Query& query, Analysis& analysis, const Request& request) {
  obstruct_reading_insert(analysis);
  return Insert{std::make_shared<FilteredInsert>(query, analysis, request)};
}

}  // namespace shoal::planner
