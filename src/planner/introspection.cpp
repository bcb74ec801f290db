#include "planner/introspection.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/text.h"
#include "planner/dump.h"
#include "planner/hidden_sizes.h"

namespace shoal::planner {
namespace {

struct ShownCatalog {
  enum class Change {
    hides,   // Leaves out the rows for which `sql` holds. {0} stands for the table's alias.
    dumps,   // pg_dump reads the rows of `sql` instead, in a query that names the column `id`.
    counts,  // Adds the other shards' numbers from the source `sql`, by the OID in column `id`.
  };
  std::string_view name;
  Change change;
  std::string_view sql;
  std::string_view id;
  std::string_view schema = "pg_catalog";
};

constexpr auto kHides = ShownCatalog::Change::hides;
constexpr auto kDumps = ShownCatalog::Change::dumps;
constexpr auto kCounts = ShownCatalog::Change::counts;
constexpr ShownCatalog kShownCatalogs[] = {
    {"pg_trigger", kHides, "shoal.is_own_trigger({0}.oid)"},
    {"pg_constraint", kHides, "shoal.is_own_constraint({0}.contype, {0}.oid)"},
    {"triggers", kHides,
     "shoal.is_own_trigger({0}.event_object_schema, {0}.event_object_table, {0}.trigger_name)", "",
     "information_schema"},
    {"pg_namespace", kDumps, "shoal.dumped_namespaces()", "tableoid"},
    {"pg_proc", kDumps, "shoal.dumped_functions()", "tableoid"},
    {"pg_proc", kDumps, "shoal.dumped_functions()", "probin"},
    {"pg_publication", kDumps, "shoal.dumped_publications()", "tableoid"},
    {"pg_index", kDumps, "shoal.dumped_indexes()", "indisreplident"},
    {"pg_class", kDumps, "shoal.dumped_relations()", "relreplident"},
    {"pg_class", kCounts, "pg_class", "oid"},
    {"pg_stat_all_tables", kCounts, "pg_stat_all_tables", "relid"},
    {"pg_stat_user_tables", kCounts, "pg_stat_all_tables", "relid"},
    {"pg_stat_all_indexes", kCounts, "pg_stat_all_indexes", "indexrelid"},
    {"pg_stat_user_indexes", kCounts, "pg_stat_all_indexes", "indexrelid"},
};

// Schema shoal has a function of these names and of each size function's, so that a result's column
// keeps its label.
constexpr std::string_view kViewDefinition = "pg_get_viewdef";
constexpr std::string_view kExportSnapshot = "pg_export_snapshot";
// Shoal's own, which are given the other shards' sizes likewise; the first only with `by`.
constexpr std::string_view kRebalance = "rebalance";
constexpr std::string_view kDryRun = "rebalance_plan";

constexpr std::string_view kSystemColumns[] = {"tableoid", "ctid", "xmin", "xmax", "cmin", "cmax"};

constexpr std::string_view kCountedRows =
    "(SELECT * FROM pg_catalog.{0} WHERE NOT shoal.is_measured('{3}', '{1}', {2}) UNION ALL "
    "SELECT whole.* FROM shoal.measured_rows('{3}', '{1}') m JOIN pg_catalog.{0} r "
    "ON r.{2} OPERATOR(pg_catalog.=) m.relation, pg_catalog.jsonb_populate_record(r, "
    "shoal.add_counts(pg_catalog.to_jsonb(r), m.counts)) whole)";

const sql::Query* introspecting_query(const sql::Statement& statement) {
  const auto& body = statement.body;
  if (const auto* declare = std::get_if<sql::Declare>(&body)) return &declare->query;
  if (const auto* call = std::get_if<sql::CallProcedure>(&body)) return &call->query;
  if (const auto* copy = std::get_if<sql::Copy>(&body)) return copy->table ? nullptr : &copy->query;
  if (const auto* create = std::get_if<sql::CreateAs>(&body)) {
    return create->query && !create->materialized ? &*create->query : nullptr;
  }
  return std::get_if<sql::Query>(&body);
}

// The catalogs and functions that one text uses, and how.
class Introspection {
 public:
  Introspection(const sql::Statement& statement, const Request& request) : request_(request) {
    if (const sql::Query* query = introspecting_query(statement)) visit(*query);
  }

  void refuse_hidden_sizes() const {
    std::vector<const sql::From*> tables = tables_;
    std::erase_if(tables, [this](const sql::From* from) { return is_cte(*from); });
    planner::refuse_hidden_sizes(tables, other_calls_, request_.names);
  }

  Measures measures(Values parameters) const {
    Measures result{.relations = std::vector<std::string>()};
    if (!request_.names.has_several_shards()) return result;
    for (const sql::From* from : tables_) {
      const ShownCatalog* shown = change_of(*from);
      if (shown == nullptr || shown->change != kCounts) continue;
      result.sources.emplace(shown->sql);
      result.relations.reset();
    }
    for (const sql::Expr* call : calls_) {
      result.exports_snapshot |= call->text == kExportSnapshot;
      if (call->text == kViewDefinition || call->text == kExportSnapshot) continue;
      result.sources.emplace(call->text == kRebalance ? kDryRun : call->text);
      if (call->text == kDatabaseSize || weighs_keys(*call)) continue;
      const auto name = relation_name(call->args[0], parameters);
      if (!name) result.relations.reset();
      if (name && result.relations) result.relations->emplace_back(*name);
    }
    return result;
  }

  std::optional<Piece> rewrite(const Measured& measured) {
    for (const sql::From* from : tables_) {
      const ShownCatalog* shown = change_of(*from);
      if (shown != nullptr && (shown->change != kCounts || !measured.sums.empty())) {
        rewrite_table(*from, *shown, measured.sums);
      }
    }
    for (const sql::Expr* call : calls_) {
      if (call->text == kViewDefinition) {
        rewrite_call(*call, "");
      } else if (call->text == kExportSnapshot) {
        rewrite_call(*call, quote_literal(measured.snapshots));
      } else if (!measured.sums.empty()) {
        rewrite_call(*call, fmt::format("'{}'::pg_catalog.jsonb{}", measured.sums,
                                        call->args.empty() ? "" : ", "));
      }
    }
    if (edits_.empty()) return std::nullopt;
    sql::Splice splice(request_.text);
    std::size_t copied = 0;
    for (const auto& [begin, edit] : edits_) {
      splice.copy({copied, begin}).add(" ").add(edit.second);
      copied = edit.first;
    }
    splice.copy_from(copied);
    return Piece{.sql = splice.take_text(), .origins = splice.take_origins()};
  }

 private:
  void visit(const sql::Query& query) {
    for (const sql::Cte& cte : query.with) {
      ctes_.insert(cte.name);
      visit(*cte.query);
    }
    for (const sql::From& from : query.from) visit(from);
    for (const sql::Query& input : query.inputs) visit(input);
    sql::for_each_own_clause(query, [this](const sql::Expr& expr, sql::Clause) { visit(expr); });
    needs_real_tables_ |=
        query.locks_rows() || std::ranges::count(query.group_by, "oid", &sql::Expr::text) > 0;
  }

  void visit(const sql::From& from) {
    if (from.kind == sql::From::Kind::table && from.expressions.empty()) tables_.push_back(&from);
    if (from.query) visit(*from.query);
    for (const sql::Expr& expr : from.expressions) visit(expr);
    for (const sql::From& side : from.sides) visit(side);
    if (from.on) visit(*from.on);
  }

  void visit(const sql::Expr& expr) {
    has_star_ |= expr.kind == sql::ExprKind::star;
    if (expr.kind == sql::ExprKind::column) {
      columns_.insert(expr.text);
      const bool is_system = std::ranges::count(kSystemColumns, expr.text) > 0;
      needs_real_tables_ |= is_system || !expr.schema.empty();
      has_bare_system_column_ |= is_system && expr.qualifier.empty();
    }
    if (expr.kind == sql::ExprKind::call) {
      (calls_builtin(expr) || weighs_keys(expr) ? calls_ : other_calls_).push_back(&expr);
    }
    sql::for_each_operand(expr, [this](const sql::Expr& operand) { visit(operand); });
    if (expr.query) visit(*expr.query);
  }

  bool calls_builtin(const sql::Expr& call) const {
    const bool is_rewritten =
        call.args.empty()
            ? call.text == kExportSnapshot
            : call.text == kViewDefinition || std::ranges::count(kSizeFunctions, call.text) > 0;
    if (!is_rewritten) return false;
    const catalog::Function* function = request_.names.catalog().find_function(call.text);
    return call.schema == "pg_catalog" ||
           (call.schema.empty() && function != nullptr && function->bodies.empty());
  }

  bool weighs_keys(const sql::Expr& call) const {
    const bool has_measure =
        call.args.size() == 3 || std::ranges::count(call.args, "by", &sql::Expr::qualifier) > 0;
    return (call.text == kDryRun || (call.text == kRebalance && has_measure)) &&
           (call.schema == "shoal" || (call.schema.empty() && request_.names.searches("shoal")));
  }

  bool is_cte(const sql::From& from) const {
    return from.table.schema.empty() && ctes_.contains(from.table.name);
  }

  // Null if the table stays as it is.
  const ShownCatalog* change_of(const sql::From& from) const {
    const catalog::Relation* table = request_.names.find(from.table).relation;
    if (table == nullptr || !from.column_aliases.empty() || is_cte(from)) return nullptr;
    const auto* shown = std::ranges::find_if(kShownCatalogs, [&](const ShownCatalog& listed) {
      return listed.name == table->name && listed.schema == table->schema && applies(listed);
    });
    return shown == std::end(kShownCatalogs) ? nullptr : shown;
  }

  bool applies(const ShownCatalog& shown) const {
    if (shown.change == kHides) return !has_bare_system_column_;
    if (shown.change == kDumps) {
      return is_dump_session(request_.names.context()) && !has_star_ &&
             columns_.contains(std::string(shown.id));
    }
    return shown.name != "pg_class" || (!needs_real_tables_ && (columns_.contains("reltuples") ||
                                                                columns_.contains("relpages")));
  }

  static std::optional<std::string_view> relation_name(const sql::Expr& argument, Values values) {
    if (argument.kind == sql::ExprKind::cast &&
        (argument.text == "regclass" || argument.text == "text")) {
      return relation_name(argument.args[0], values);
    }
    std::optional<std::string_view> name;
    if (argument.kind == sql::ExprKind::string) name = argument.text;
    const auto number = static_cast<std::size_t>(argument.number);
    if (argument.kind == sql::ExprKind::parameter && number < values.size() &&
        !values[number].binary) {
      name = values[number].bytes;
    }
    const bool is_oid = name && name->find_first_not_of("-0123456789") == std::string_view::npos;
    return is_oid ? std::nullopt : name;
  }

  void rewrite_call(const sql::Expr& call, std::string_view first_arguments) {
    const auto begin = static_cast<std::size_t>(call.location);
    const sql::Token open = find_opening(request_.lexer(begin));
    // As an overload, it would make calls with untyped arguments ambiguous.
    const std::string name = call.text == kRebalance ? "rebalance_with_sizes" : call.text;
    edits_[begin] = {open.end(), fmt::format("shoal.{}({}", name, first_arguments)};
  }

  void rewrite_table(const sql::From& from, const ShownCatalog& shown, std::string_view measured) {
    const auto begin = static_cast<std::size_t>(from.table.location);
    sql::Lexer tokens = request_.lexer();
    sql::Token before, opener, name = tokens.next();
    for (; name.begin < begin; name = tokens.next()) opener = std::exchange(before, name);
    sql::Token after = tokens.next();
    for (; after.is('.'); after = tokens.next()) name = tokens.next();
    if (before.is("only") || opener.is("only") || after.is('*')) return;

    sql::Token alias = name;
    if (!from.alias.empty()) alias = after.is("as") ? tokens.next() : after;
    const std::string label = request_.text_of({alias.begin, alias.end()});
    std::string text;
    if (shown.change == kHides) {
      // Unlike a subquery, a join keeps the table's system columns, its key and its row type.
      text = fmt::format("({}.{} {} JOIN (SELECT) shoal_{} ON NOT {})", shown.schema, shown.name,
                         from.alias.empty() ? "" : label, begin,
                         fmt::format(fmt::runtime(shown.sql), label));
    } else if (shown.change == kDumps) {
      text = fmt::format("(SELECT '{}'::regclass::oid AS tableoid, * FROM {}) {}", shown.name,
                         shown.sql, label);
    } else {
      text = fmt::format(kCountedRows, shown.name, shown.sql, shown.id, measured) + " " + label;
    }
    if (before.is("table")) text.insert(0, "SELECT * FROM ");
    edits_[before.is("table") ? before.begin : begin] = {alias.end(), text + " "};
  }

  const Request& request_;
  std::vector<const sql::From*> tables_;
  std::vector<const sql::Expr*> calls_, other_calls_;
  std::set<std::string> ctes_, columns_;
  bool has_star_ = false, has_bare_system_column_ = false;
  bool needs_real_tables_ = false;  // It uses something that a subquery in their place would lack.
  std::map<std::size_t, std::pair<std::size_t, std::string>> edits_;  // From, and up to, with.
};

// Errs towards true.
bool may_introspect(std::string_view sql) {
  sql::Lexer lexer(sql);
  for (auto token = lexer.next(); token.kind != sql::TokenKind::end; token = lexer.next()) {
    const bool is_quoted = token.kind == sql::TokenKind::quoted_name;
    if (!is_quoted && token.kind != sql::TokenKind::word) continue;
    const auto is_named = [&](std::string_view name) {
      return is_quoted ? token.text.substr(1, token.text.size() - 2) == name : token.is(name);
    };
    if (is_named(kViewDefinition) || is_named(kExportSnapshot) || is_named(kDryRun) ||
        is_named(kRebalance) || std::ranges::any_of(kSizeFunctions, is_named) ||
        std::ranges::any_of(kShownCatalogs, is_named, &ShownCatalog::name)) {
      return true;
    }
  }
  return false;
}

}  // namespace

bool introspects(const sql::Statement& statement, const Request& request) {
  if (const auto* block = std::get_if<sql::Do>(&statement.body)) {
    refuse_hidden_sizes(*block, request.names);
  }
  Introspection(statement, request).refuse_hidden_sizes();
  return may_introspect(request.text);
}

Measures find_measures(std::string_view text, Values parameters, const Context& context) {
  const Request request(text, context);
  const auto statement = sql::parse(text, request.names.dialect());
  return statement ? Introspection(*statement, request).measures(parameters) : Measures{};
}

std::optional<Piece> rewrite_introspection(std::string_view text, const Context& context,
                                           const Measured& measured) {
  if (!may_introspect(text)) return std::nullopt;
  try {
    const Request request(text, context);
    const auto statement = sql::parse(text, request.names.dialect());
    return statement ? Introspection(*statement, request).rewrite(measured) : std::nullopt;
  } catch (const Error& error) {
    // The router's own commands pass this way too, and may be several in one text.
    if (error.sqlstate() != "42601") throw;
    return std::nullopt;
  }
}

}  // namespace shoal::planner
