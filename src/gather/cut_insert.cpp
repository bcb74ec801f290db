// The home shard computes an INSERT's rows, with their ids and the locators of their keys. Each
// shard then inserts its own.

#include <fmt/format.h>

#include <algorithm>

#include "base/oids.h"
#include "base/text.h"
#include "gather/cutter.h"
#include "planner/conflict.h"
#include "planner/id_text.h"
#include "planner/insert_text.h"

namespace shoal::gather {
namespace {

using sql::ExprKind;

bool is_star(const sql::Target& target) {
  return target.value.kind == ExprKind::star;
}

// An INSERT gives these its column's type, whereas a subquery makes them text.
const sql::Expr* untyped_output(const sql::Query& source, std::size_t column, std::size_t width) {
  const auto& outputs = source.outputs;
  const auto before =
      static_cast<std::size_t>(std::ranges::find_if(outputs, is_star) - outputs.begin());
  const auto after = static_cast<std::size_t>(
      std::find_if(outputs.rbegin(), outputs.rend(), is_star) - outputs.rbegin());
  if (column >= before && width - column > after) return nullptr;
  const sql::Expr& value =
      outputs[column < before ? column : outputs.size() - (width - column)].value;
  return value.kind == ExprKind::string || value.kind == ExprKind::null ? &value : nullptr;
}

// A cast to it reads a literal as the column would, and leaves a value that is too long to fail.
const std::string& input_type(const catalog::Column& column) {
  return column.base_type_sql == "interval" ? column.type_sql : column.base_type_sql;
}

}  // namespace

// The columns that the shards' INSERT names, and the values that they get.
class Cutter::InsertSource {
 public:
  InsertSource(const Write& write, const Statement& statement)
      : write_(write), statement_(statement), table_(*write.sharded) {
    for (const std::string& name : write.query.columns) {
      given_.push_back(&*std::ranges::find(table_.columns, statement.names().spelling(name),
                                           &catalog::Column::name));
    }
    if (write.query.columns.empty() && !write.query.inputs.empty()) {
      const planner::Fields& outputs = statement.facts(write.query.inputs[0]).outputs;
      const std::size_t width = outputs.partial ? table_.columns.size() : outputs.list.size();
      for (std::size_t i = 0; i < width; ++i) given_.push_back(&table_.columns[i]);
    }
    add_given_columns();
    add_omitted_columns();
  }

  const std::vector<Numbering>& numberings() const { return numberings_; }

  // The rows of VALUES have no common types until they are stored.
  void give_types(Edits& edits) const {
    for (std::size_t row = 0; row < write_.outline.rows.size(); ++row) {
      const std::vector<sql::Expr>& items = write_.query.inputs[0].rows[row];
      if (sql::has_star(items)) continue;
      for (std::size_t i = 0; i < items.size(); ++i) {
        const sql::Range item = write_.outline.rows[row][i];
        Template value = items[i].kind == ExprKind::default_value
                             ? Template(default_of(*given_[i]))
                             : edits.apply(statement_.text(), statement_.tokens(), item);
        edits.clear(item);
        edits.replace(item, Template("(").append(value).add(
                                is_part(i) ? ")" : ")::" + input_type(*given_[i])));
      }
    }
  }

  Template rows(const Template& source) const {
    Template sql(fmt::format("SELECT *, {}{} FROM (SELECT {}", probe(),
                             locator_of(key_, table_, statement_), fmt::join(values_, ", ")));
    if (!write_.query.inputs.empty()) {
      sql.add(" FROM (").append(source).add(") AS source");
      if (!given_.empty()) sql.add(" (" + column_list(given_.size()) + ")");
    }
    // A volatile key is computed once.
    return sql.add(fmt::format(" OFFSET 0) AS stored ({})", column_list(values_.size())));
  }

  Template insert(std::size_t rows) const {
    const std::string columns = column_list(values_.size());
    std::vector<std::string> stored;
    stored.reserve(names_.size());
    for (std::size_t i = 0; i < names_.size(); ++i) stored.push_back(fmt::format("c{}", i));
    for (const Numbering& id : numberings_) {
      if (!id.fresh_column) continue;
      stored[id.column] = fmt::format(
          "CASE WHEN {} IS NOT NULL THEN c{} END",
          planner::declare_fresh(id.source, fmt::format("c{}", *id.fresh_column)), id.column);
    }
    return Template(fmt::format("INSERT INTO {} ({}) OVERRIDING SYSTEM VALUE SELECT {} FROM (",
                                statement_[write_.outline.target], fmt::join(names_, ", "),
                                fmt::join(stored, ", ")))
        .add_input(rows)
        .add(") AS shoal_rows (" + columns + ") ");
  }

  std::string conflict_sql() const {
    if (!seeks_conflicts_) return "";
    const sql::Branch& conflict = write_.query.branches[0];
    const planner::Names& names = statement_.names();
    std::vector<std::string> columns;
    columns.reserve(conflict.arbiter_columns.size());
    for (const std::string& name : conflict.arbiter_columns)
      columns.push_back(name.empty() ? "NULL" : quote_literal(names.spelling(name)));
    return names.client_text(fmt::format(
        "SELECT * FROM shoal.find_conflicts($1, {}, {}, ARRAY[{}]::pg_catalog.name[], $2)",
        quote_literal(quote_name(table_.schema) + "." + quote_name(table_.name)),
        quote_literal(names.spelling(conflict.arbiter_constraint)), fmt::join(columns, ", ")));
  }

 private:
  std::string probe() const {
    if (!seeks_conflicts_) return "";
    std::vector<std::string> fields;
    for (const catalog::Column& column : table_.columns) {
      if (column.generated || std::ranges::count(table_.watch.columns, column.name) == 0) continue;
      const auto at =
          static_cast<std::size_t>(std::ranges::find(stored_, &column) - stored_.begin());
      if (at < given_.size() && is_part(at)) continue;
      fields.push_back(fmt::format("{} AS {}",
                                   at < stored_.size()
                                       ? fmt::format("c{}::{}", at, column.base_type_sql)
                                       : default_of(column),
                                   statement_.quoted(column.name)));
    }
    return fmt::format("(SELECT pg_catalog.to_jsonb(p.*)::pg_catalog.text FROM (SELECT {}) AS p), ",
                       fmt::join(fields, ", "));
  }

  void add_given_columns() {
    const auto listed = statement_.tokens().split_list(write_.outline.columns);
    for (std::size_t i = 0; i < given_.size(); ++i) {
      const catalog::Column& column = *given_[i];
      std::string value = fmt::format("c{}", i);
      if (column.identity != 0 && write_.query.overriding == sql::Overriding::user_value) {
        value = default_of(column);
      } else if (const sql::Expr* untyped =
                     is_part(i) ? nullptr
                                : untyped_output(write_.query.inputs[0], i, given_.size())) {
        // Only a literal itself is read by an interval's fields.
        if (untyped->kind == ExprKind::string && input_type(column) != column.base_type_sql) {
          value = statement_[{statement_.token_of(*untyped), statement_.token_of(*untyped) + 1}];
        } else if (untyped->kind != ExprKind::parameter && column.type >= oid::kFirstUserOid) {
          value = fmt::format("shoal.from_text({}, NULL::{})", value, column.base_type_sql);
        }
        value += "::" + input_type(column);
      }
      if (!column.generated)
        add(column, listed.empty() ? statement_.quoted(column.name) : statement_[listed[i]], value);
    }
    // The shards need at least one.
    for (const std::size_t position : table_.key) {
      const catalog::Column& key = table_.columns[position];
      if (std::ranges::count(given_, &key) == 0 &&
          !planner::evaluates_default(table_, key, statement_.names())) {
        add(key, statement_.quoted(key.name), default_of(key));
      }
    }
  }

  // The router draws ids after the home shard has computed the rest, unless that could show.
  void add_omitted_columns() {
    const planner::Names& names = statement_.names();
    bool router_draws = !planner::mentions_sequences(statement_.text());
    for (const catalog::Column& column : table_.columns) {
      if (!planner::evaluates_default(table_, column, names) ||
          std::ranges::count(given_, &column) > 0)
        continue;
      if (const auto source = planner::id_source(table_, column, names)) {
        router_draws &= std::ranges::none_of(numberings_, [&](const Numbering& earlier) {
          return planner::is_same_sequence(earlier.source, *source);
        });
        // The rows' locators would need both columns of the key.
        router_draws &= table_.salts.empty() || !table_.key_place(column.name);
        numberings_.push_back({.source = *source,
                               .column = values_.size(),
                               .keyspace = table_.key_place(column.name)
                                               ? &names.catalog().keyspaces[table_.keyspace]
                                               : nullptr});
      } else {
        router_draws &= !column.uses_sequence;
      }
      add(column, statement_.quoted(column.name), default_of(column));
    }
    if (!router_draws) numberings_.clear();
    for (Numbering& id : numberings_) {
      values_[id.column] = "NULL::pg_catalog.int8";
      if (id.source.index == 0) continue;
      id.fresh_column = values_.size();
      values_.emplace_back("NULL::pg_catalog.text");
    }
  }

  // As in a[1] or a.b.
  bool is_part(std::size_t column) const {
    const sql::Range list = write_.outline.columns;
    return list.size() > 2 * given_.size() - 1 &&
           statement_.tokens().split_list(list)[column].size() > 1;
  }

  std::string default_of(const catalog::Column& column) const {
    const std::string sql = planner::default_sql(table_, column, statement_.names());
    return fmt::format("({})::{}", sql.empty() ? "NULL" : sql, column.base_type_sql);
  }

  void add(const catalog::Column& column, std::string name, std::string value) {
    if (const auto place = table_.key_place(column.name))
      key_[*place] = fmt::format("c{}", values_.size());
    stored_.push_back(&column);
    names_.push_back(std::move(name));
    values_.push_back(std::move(value));
  }

  const Write& write_;
  const Statement& statement_;
  const catalog::Relation& table_;
  std::vector<const catalog::Column*> given_;  // By column of the source.
  const bool seeks_conflicts_ =
      planner::may_conflict_elsewhere(write_.query, table_, statement_.names());
  std::vector<const catalog::Column*> stored_;
  std::vector<std::string> names_;
  std::vector<std::string> values_;
  std::vector<std::string> key_{table_.key.size()};
  std::vector<Numbering> numberings_;
};

Step Cutter::cut_insert(const Write& write) {
  const sql::Query& query = write.query;
  const sql::WriteOutline& outline = write.outline;
  if (!query.inputs.empty()) cut_for_home(query.inputs[0], outline.source, Role::arm);
  visit_subqueries(query);
  visit_waiting_ctes();
  if (write.sharded == nullptr) return {staged_with(outline.whole).append(edited(outline.whole))};

  const InsertSource source(write, statement_);
  source.give_types(edits_);
  const std::size_t rows =
      add_step({.sql = staged_with(outline.source).append(source.rows(edited(outline.source))),
                .numberings = source.numberings()});
  return {.sql = staged_with(outline.tail).append(source.insert(rows)).append(edited(outline.tail)),
          .split = rows,
          .keeps_order = true,
          .conflict_sql = source.conflict_sql()};
}

}  // namespace shoal::gather
