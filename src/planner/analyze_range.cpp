// What only range keyspaces can use: inequalities, and keys of several columns.

#include <algorithm>
#include <map>
#include <set>

#include "planner/analyzer.h"

namespace shoal::planner {

void Analyzer::pin_bound(const sql::Expr& subject, const sql::Expr& value, Bound bound,
                         const Scope& scope, Pins& pins) {
  const Field* field = column(subject, scope);
  if (field == nullptr || !facts_[field->var].sorts_as_key) return;
  if (auto fixed = constant(value))
    pins.push_back({field->var, facts_.bound(std::move(*fixed), bound)});
}

void Analyzer::pin_bounds(const sql::Expr& comparison, const Scope& scope, Pins& pins) {
  const std::vector<sql::Expr>& args = comparison.args;
  if (comparison.kind == sql::ExprKind::between) {
    pin_bound(args[0], args[1], {.is_upper = false}, scope, pins);
    pin_bound(args[0], args[2], {.is_upper = true}, scope, pins);
    return;
  }
  constexpr std::string_view kInequalities[] = {"<", "<=", ">", ">="};
  if (comparison.kind != sql::ExprKind::operation || args.size() != 2 ||
      !comparison.may_be_builtin() || std::ranges::count(kInequalities, comparison.text) == 0) {
    return;
  }
  const bool is_less = comparison.text[0] == '<';
  const auto is_row = [](const sql::Expr& side) {
    return side.kind == sql::ExprKind::row && !side.args.empty();
  };
  if (!is_row(args[0]) || !is_row(args[1])) {
    const bool is_strict = comparison.text.size() == 1;
    pin_bound(args[0], args[1], {is_less, is_strict}, scope, pins);
    pin_bound(args[1], args[0], {!is_less, is_strict}, scope, pins);
    return;
  }
  // Of two rows, the first columns may be equal.
  pin_bound(args[0].args[0], args[1].args[0], {is_less}, scope, pins);
  pin_bound(args[1].args[0], args[0].args[0], {!is_less}, scope, pins);
}

// A bound may fall between two rows that agree on only some of the key's columns.
void Analyzer::join_whole_keys(const Pins& pins, Mark begin, Mark end) {
  using Row = std::pair<Var, Group>;
  std::map<std::pair<Row, Row>, std::set<std::size_t>> equated;
  for (const Pin& pin : pins) {
    const Term& term = facts_.term(pin.term);
    if (pin.var < begin.var || pin.var >= end.var || term.kind != Term::Kind::column) continue;
    const std::optional<Lineage>& own = facts_[pin.var].lineage;
    const std::optional<Lineage>& other = facts_[term.var].lineage;
    if (!own || !other) continue;
    const catalog::Relation& table = *own->origin.table;
    const auto place = table.key_place(own->origin.column);
    if (table.key.size() == 1 || !place ||
        place != other->origin.table->key_place(other->origin.column)) {
      continue;
    }
    auto& places = equated[{{own->key, own->group}, {other->key, other->group}}];
    places.insert(*place);
    if (places.size() == table.key.size())
      facts_.merge(facts_.root(own->group), facts_.root(other->group), begin.group, end.group);
  }
}

}  // namespace shoal::planner
