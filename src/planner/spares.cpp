#include "planner/spares.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/text.h"
#include "planner/refusal.h"
#include "planner/rewriter.h"
#include "sql/write_outline.h"

namespace shoal::planner {
namespace {

using catalog::Relation;

// Where a relation's rows have the shard key of `table`.
struct KeyColumns {
  const Relation* table = nullptr;
  std::vector<std::size_t> positions;
};

std::optional<KeyColumns> find_key_of(const Relation& table, const Relation& view,
                                      const std::vector<Field>& outputs, const Facts& facts) {
  KeyColumns key{&table};
  std::optional<Var> row;
  for (const std::size_t column : table.key) {
    const auto holds_column = [&](std::size_t output) {
      const Variable& value = facts[outputs[output].var];
      if (outputs[output].nullable || view.columns[output].type != table.columns[column].type)
        return false;
      if (table.key.size() == 1)
        return value.group && facts.keyspace(*value.group) == table.keyspace;
      return value.lineage && value.lineage->origin.table == &table &&
             value.lineage->origin.column == column &&
             row.value_or(value.lineage->key) == value.lineage->key;
    };
    std::size_t output = 0;
    while (output < outputs.size() && !holds_column(output)) ++output;
    if (output == outputs.size()) return std::nullopt;
    key.positions.push_back(output);
    if (const auto& lineage = facts[outputs[output].var].lineage) row = lineage->key;
  }
  return key;
}

// Nothing unless each of the view's rows comes from rows of one shard key, and shows that key.
std::optional<KeyColumns> find_key_of_view(const Relation& view, const Names& client_names) {
  const Names names = client_names.for_view(view);
  const auto statement = sql::parse(view.view_sql, names.dialect());
  const auto& query = std::get<sql::Query>(statement.value().body);
  const Analysis analysis = analyze(query, view.view_sql, names, {.binds = true});
  const Fields& outputs = analysis.bindings.queries.at(&query).outputs;
  if (!analysis.obstacle.empty() || outputs.list.size() != view.columns.size()) return std::nullopt;
  for (const TableUse& use : analysis.tables) {
    if (use.relation == nullptr || !use.relation->hiding) continue;
    if (auto key = find_key_of(*use.relation, view, outputs.list, analysis.facts)) return key;
  }
  return std::nullopt;
}

bool is_system_column(const sql::Expr& expr) {
  constexpr std::string_view kNames[] = {"ctid", "tableoid", "xmin", "xmax", "cmin", "cmax"};
  return expr.kind == sql::ExprKind::column && std::ranges::count(kNames, expr.text) > 0;
}

bool names_column(const sql::Expr& expr) {
  bool found = expr.kind == sql::ExprKind::column || expr.kind == sql::ExprKind::star;
  sql::for_each_operand(expr, [&](const sql::Expr& operand) { found |= names_column(operand); });
  return found;
}

bool surely_reads_target(const sql::Query& write) {
  bool found = false;
  sql::for_each_own_clause(
      write, [&](const sql::Expr& expr, sql::Clause) { found |= names_column(expr); });
  return found && write.from.empty();
}

class SpareRewriter final : public Rewriter {
 public:
  // Shared by a statement and the views that it reaches.
  struct Views {
    std::map<const Relation*, std::optional<KeyColumns>> keys;
    std::map<const Relation*, std::string> queries;
    int depth = 0;
  };

  SpareRewriter(const Request& request, Views& views) : Rewriter(request), views_(views) {}

  std::optional<Piece> rewrite(const sql::Query& query) {
    walk(query);
    return finish();
  }

 private:
  // The conditions for one query's own WHERE, and how many tables it has joined to theirs.
  struct Filters {
    std::string conditions;
    int joined = 0;

    void add(const std::string& condition) {
      conditions += (conditions.empty() ? "" : " AND ") + condition;
    }
  };

  SpareRewriter(const Request& request, Views& views, const Relation& view)
      : Rewriter(request, view.view_sql), views_(views) {}

  void on_expression(const sql::Expr& expr) override {
    has_bare_system_column_ |= expr.qualifier.empty() && is_system_column(expr);
  }

  void on_query(const sql::Query& query) override {
    Filters filters;
    // A join would put system columns out of reach of a bare name.
    const bool uses_where = has_bare_system_column_ && query.verb != sql::Verb::merge;
    for (const sql::From& from : query.from) hide(from, uses_where, filters);
    if (query.writes() && query.verb != sql::Verb::insert) hide_target(query, filters);
    if (filters.conditions.empty()) return;
    const sql::Range where = query.writes() ? sql::outline_of_write(query, tokens()).where
                                            : sql::range_of_where(first_table(query), tokens());
    const std::size_t before = tokens()[where.begin - 1].end();
    if (!query.where) return add(before, " WHERE " + filters.conditions + " ");
    // Of conditions that cost the same, the first is tested first.
    add(before, " " + filters.conditions + " AND (");
    add(tokens().span(where).end, ")");
  }

  static const sql::From& first_table(const sql::Query& select) {
    return *std::ranges::find(select.from, sql::From::Kind::table, &sql::From::kind);
  }

  void hide(const sql::From& from, bool uses_where, Filters& filters) {
    for (const sql::From& side : from.sides) hide(side, false, filters);
    const Relation* relation = from.kind == sql::From::Kind::table ? relation_of(from) : nullptr;
    if (relation == nullptr || !relation->hiding) return;
    const std::optional<KeyColumns> key = key_of(*relation);
    // Behind a security barrier, a view's functions would run for rows that its key hides later.
    const bool acts = relation->kind == catalog::RelationKind::view && relation->on_read.writes;
    if ((!key || acts) && may_spell_out(*relation)) return replace_view(from, query_of(*relation));
    const std::string condition = condition_for(from, *relation, key);
    spell_out_table_command(from);
    if (uses_where) return filters.add(condition);
    // Unlike a subquery, this leaves the table its name, its keys, its rights and its locks.
    const sql::Span span = tokens().span(sql::range_of_table(from, tokens()));
    add(span.begin, "(");
    add(span.end,
        fmt::format(" JOIN (SELECT) AS shoal_own_{} ON {})", ++filters.joined, condition));
  }

  // To read the key may need a right, and brings the policies for SELECT into play. Where it is
  // not read, a trigger skips the spare rows.
  void hide_target(const sql::Query& write, Filters& filters) {
    const Relation* target = names_.find(write.target->table).relation;
    if (target == nullptr || !target->hiding) return;
    if (write.where && write.where->kind == sql::ExprKind::current_of) return;
    const std::optional<KeyColumns> key = key_of(*target);
    const bool is_view = target->kind == catalog::RelationKind::view;
    const bool has_right = is_role_among(target->hiding->roles);
    const bool is_unbound =
        is_role_among(names_.catalog().unbound_roles) || (!is_view && !target->row_security);
    const bool may_read_key =
        surely_reads_target(write) ? has_right || is_view : has_right && is_unbound;
    const bool has_own_triggers = is_view && !target->write_code.empty();
    if (write.verb == sql::Verb::merge || has_own_triggers || (key && may_read_key)) {
      filters.add(condition_for(*write.target, *target, key));
    }
  }

  std::optional<KeyColumns> key_of(const Relation& relation) {
    if (relation.kind != catalog::RelationKind::view) return KeyColumns{&relation, relation.key};
    const auto [known, added] = views_.keys.try_emplace(&relation);
    if (added) known->second = find_key_of_view(relation, names_);
    return known->second;
  }

  bool may_spell_out(const Relation& view) const {
    return is_role_among(view.hiding->roles) && (request_.names.dialect().standard_strings ||
                                                 view.view_sql.find('\\') == std::string::npos);
  }

  std::string query_of(const Relation& view) {
    const auto [known, added] = views_.queries.try_emplace(&view);
    if (added) {
      const sql::DepthGuard guard(views_.depth);
      const auto statement = sql::parse(view.view_sql, {});
      const auto piece = SpareRewriter(request_, views_, view)
                             .rewrite(std::get<sql::Query>(statement.value().body));
      known->second = piece ? piece->sql : view.view_sql;
    }
    return names_.client_text(known->second);
  }

  // Without a key, it fails on a shard that has spare rows.
  std::string condition_for(const sql::From& from, const Relation& relation,
                            const std::optional<KeyColumns>& key) const {
    if (!key) return names_.client_text(relation.hiding->condition);
    const std::string_view pattern = key->table->hiding->condition;
    std::string condition;
    std::size_t copied = 0;
    sql::Lexer lexer(pattern);
    for (sql::Token token = lexer.next(); token.kind != sql::TokenKind::end; token = lexer.next()) {
      if (token.kind != sql::TokenKind::parameter) continue;
      const std::size_t place = std::stoul(std::string(token.text.substr(1)));
      condition += names_.client_text(pattern.substr(copied, token.begin - copied)) +
                   column_of(from, relation, key->positions.at(place - 1));
      copied = token.end();
    }
    return condition + names_.client_text(pattern.substr(copied));
  }

  std::string column_of(const sql::From& from, const Relation& relation,
                        std::size_t position) const {
    const auto quoted_own = [this](const std::string& name) {
      return names_.client_text(quote_name(name));
    };
    const std::string own_name = quoted_own(relation.columns[position].name);
    if (from.alias.empty())
      return quoted_own(relation.schema) + "." + quoted_own(relation.name) + "." + own_name;
    std::vector<std::string> names;
    names.reserve(relation.columns.size());
    for (const std::string& alias : from.column_aliases) names.push_back(quote_name(alias));
    for (std::size_t i = names.size(); i < relation.columns.size(); ++i)
      names.push_back(i == position || !names.empty() ? quoted_own(relation.columns[i].name) : "");
    if (std::ranges::count(names, names[position]) == 1)
      return quote_name(from.alias) + "." + names[position];
    // The fields of a whole row keep their names.
    return fmt::format("(COALESCE({}.*)).{}", quote_name(from.alias), own_name);
  }

  Views& views_;
  bool has_bare_system_column_ = false;
};

const sql::Query* query_run_by(const sql::Statement& statement) {
  if (const auto* declare = std::get_if<sql::Declare>(&statement.body)) return &declare->query;
  if (const auto* copy = std::get_if<sql::Copy>(&statement.body))
    return copy->table ? nullptr : &copy->query;
  const auto* create = std::get_if<sql::CreateAs>(&statement.body);
  if (create != nullptr && create->query && !create->materialized) return &*create->query;
  return std::get_if<sql::Query>(&statement.body);
}

}  // namespace

std::optional<Piece> hide_spares(std::string_view text, const Context& context) {
  const Request request(text, context);
  const std::optional<sql::Statement> statement = parse_query(request);
  const sql::Query* query = statement ? query_run_by(*statement) : nullptr;
  if (query == nullptr) return std::nullopt;
  SpareRewriter::Views views;
  return SpareRewriter(request, views).rewrite(*query);
}

}  // namespace shoal::planner
