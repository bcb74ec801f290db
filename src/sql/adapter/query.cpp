#include <algorithm>

#include "sql/adapter/raw.h"

namespace shoal::sql::adapter {
namespace {

void set_alias(const Alias* alias, From& to) {
  if (alias == nullptr) return;
  to.alias = alias->aliasname;
  to.column_aliases = strings(alias->colnames);
}

From table(const RangeVar& relation) {
  From result;
  result.table = relation_name(relation);
  set_alias(relation.alias, result);
  return result;
}

Overriding overriding(OverridingKind kind) {
  if (kind == OVERRIDING_NOT_SET) return Overriding::none;
  return kind == OVERRIDING_USER_VALUE ? Overriding::user_value : Overriding::system_value;
}

Query::SetOperator set_operator(const SelectStmt& node) {
  using enum Query::SetOperator;
  if (node.op == SETOP_UNION) return node.all ? union_all : union_distinct;
  return node.op == SETOP_INTERSECT ? intersect : except;
}

bool continues_union(const SelectStmt& arm, const SelectStmt& whole) {
  return whole.op == SETOP_UNION && arm.op == SETOP_UNION && arm.all == whole.all &&
         arm.withClause == nullptr && arm.sortClause == nullptr && arm.limitCount == nullptr &&
         arm.limitOffset == nullptr;
}

}  // namespace

Name relation_name(const RangeVar& relation) {
  return {text_of(relation.schemaname), relation.relname, text_of(relation.catalogname),
          relation.location};
}

Query Converter::query(const void* node) {
  const DepthGuard guard(depth_);
  Query result;
  const auto fill_change = [&](Verb verb, const auto& change, const List* from) {
    result.verb = verb;
    fill_with(change.withClause, result);
    result.target = table(*change.relation);
    result.from = from_list(from);
    result.where = optional_expr(change.whereClause);
    result.outputs = targets(change.returningList);
  };
  switch (nodeTag(node)) {
    case T_SelectStmt:
      fill_select(as<SelectStmt>(node), result);
      break;
    case T_InsertStmt:
      fill_insert(as<InsertStmt>(node), result);
      break;
    case T_UpdateStmt:
      fill_change(Verb::update, as<UpdateStmt>(node), as<UpdateStmt>(node).fromClause);
      result.assignments = targets(as<UpdateStmt>(node).targetList);
      break;
    case T_DeleteStmt:
      fill_change(Verb::remove, as<DeleteStmt>(node), as<DeleteStmt>(node).usingClause);
      break;
    case T_MergeStmt:
      fill_merge(as<MergeStmt>(node), result);
      break;
    default:
      refuse_node(node);
  }
  return result;
}

void Converter::fill_select(const SelectStmt& node, Query& to) {
  fill_with(node.withClause, to);
  if (node.op != SETOP_NONE) fill_arms(node, to);
  if (node.valuesLists != nullptr) to.verb = Verb::values;
  for (const void* row : items(node.valuesLists)) append(row, to.rows.emplace_back());
  to.outputs = targets(node.targetList);
  if (node.targetList != nullptr) to.location = as<ResTarget>(linitial(node.targetList)).location;
  to.from = from_list(node.fromClause);
  to.where = optional_expr(node.whereClause);
  append(node.groupClause, to.group_by);
  to.having = optional_expr(node.havingClause);
  for (const auto* item : items<WindowDef>(node.windowClause)) to.windows.push_back(window(*item));
  to.distinct = node.distinctClause != nullptr;
  append(node.distinctClause, to.distinct_on);
  append(node.sortClause, to.order_by);
  append(node.limitCount, to.limits);
  append(node.limitOffset, to.limits);
  for (const auto* lock : items<LockingClause>(node.lockingClause)) {
    to.locks_all |= lock->lockedRels == nullptr;
    for (const auto* name : items<RangeVar>(lock->lockedRels)) to.locks.emplace_back(name->relname);
  }
}

// A chain of one kind of UNION becomes a list, so that its length is not limited.
void Converter::fill_arms(const SelectStmt& node, Query& to) {
  to.verb = Verb::set_operation;
  to.set_operator = set_operator(node);
  const SelectStmt* link = &node;
  for (;; link = link->larg) {
    to.inputs.push_back(query(link->rarg));
    if (!continues_union(*link->larg, node)) break;
  }
  to.inputs.push_back(query(link->larg));
  std::ranges::reverse(to.inputs);
}

void Converter::fill_insert(const InsertStmt& node, Query& to) {
  to.verb = Verb::insert;
  fill_with(node.withClause, to);
  to.target = table(*node.relation);
  to.overriding = overriding(node.override);
  for (Target& column : targets(node.cols)) {
    to.columns.push_back(std::move(column.name));
    std::ranges::move(column.value.args, std::back_inserter(to.subscripts));
  }
  if (node.selectStmt != nullptr) to.inputs.push_back(query(node.selectStmt));
  to.outputs = targets(node.returningList);

  const OnConflictClause* conflict = node.onConflictClause;
  if (conflict == nullptr) return;
  Branch& branch = to.branches.emplace_back();
  branch.verb = conflict->action == ONCONFLICT_UPDATE ? Verb::update : Verb::nothing;
  branch.assignments = targets(conflict->targetList);
  branch.condition = optional_expr(conflict->whereClause);
  if (conflict->infer == nullptr) return;
  for (const auto* element : items<IndexElem>(conflict->infer->indexElems)) {
    append(element->expr, branch.arbiter);
    branch.arbiter_columns.emplace_back(element->name != nullptr ? element->name : "");
  }
  if (conflict->infer->conname != nullptr) branch.arbiter_constraint = conflict->infer->conname;
  append(conflict->infer->whereClause, branch.arbiter);
}

void Converter::fill_merge(const MergeStmt& node, Query& to) {
  to.verb = Verb::merge;
  fill_with(node.withClause, to);
  to.target = table(*node.relation);
  fill_from(node.sourceRelation, to.from.emplace_back());
  to.where = optional_expr(node.joinCondition);
#if PG_VERSION_NUM >= 170000
  to.outputs = targets(node.returningList);
#endif
  for (const auto* when : items<MergeWhenClause>(node.mergeWhenClauses)) {
    Branch& branch = to.branches.emplace_back();
#if PG_VERSION_NUM >= 170000
    if (when->matchKind == MERGE_WHEN_NOT_MATCHED_BY_SOURCE) refuse_node(when);
    branch.matched = when->matchKind == MERGE_WHEN_MATCHED;
#else
    branch.matched = when->matched;
#endif
    branch.condition = optional_expr(when->condition);
    branch.assignments = targets(when->targetList);
    if (when->commandType == CMD_UPDATE) branch.verb = Verb::update;
    if (when->commandType == CMD_DELETE) branch.verb = Verb::remove;
    if (when->commandType != CMD_INSERT) continue;
    branch.verb = Verb::insert;
    branch.overriding = overriding(when->override);
    const auto values = items(when->values);
    branch.assignments.resize(values.size());
    for (std::size_t i = 0; i < values.size(); ++i) {
      fill_value(values[i], branch.assignments[i]);
    }
  }
}

void Converter::fill_with(const WithClause* node, Query& to) {
  if (node == nullptr) return;
  to.recursive = node->recursive;
  to.with_location = node->location;
  for (const auto* cte : items<CommonTableExpr>(node->ctes)) {
    to.with.push_back(
        {cte->ctename, strings(cte->aliascolnames), std::make_unique<Query>(query(cte->ctequery)),
         cte->search_clause != nullptr || cte->cycle_clause != nullptr, cte->location});
  }
}

std::vector<Target> Converter::targets(const List* list) {
  std::vector<Target> result;
  for (const auto* item : items<ResTarget>(list)) {
    Target& target = result.emplace_back();
    target.name = text_of(item->name);
    const void* value = item->val;
    if (value != nullptr && IsA(value, MultiAssignRef)) {
      // SET (a, b) = source: a row is taken apart, and anything else is kept once.
      const auto& multiple = as<MultiAssignRef>(value);
      const List* row = IsA(multiple.source, RowExpr) ? as<RowExpr>(multiple.source).args : nullptr;
      if (list_length(row) == multiple.ncolumns) {
        value = list_nth(row, multiple.colno - 1);
      } else {
        value = nullptr;
        if (multiple.colno == 1) append(multiple.source, target.value.args);
      }
    }
    for (const void* step : items(item->indirection)) {
      if (IsA(step, A_Indices)) append(step, target.value.args);
    }
    if (value != nullptr) fill_value(value, target);
    target.label = item->name != nullptr ? target.name : label_of(value);
  }
  return result;
}

// After subscripts, the value is only a part of what is stored.
void Converter::fill_value(const void* node, Target& to) {
  fill(node, to.value.args.empty() ? to.value : to.value.args.emplace_back());
}

std::vector<From> Converter::from_list(const List* list) {
  std::vector<From> result;
  for (const void* item : items(list)) fill_from(item, result.emplace_back());
  return result;
}

void Converter::fill_from(const void* node, From& to) {
  const DepthGuard guard(depth_);
  switch (nodeTag(node)) {
    case T_RangeVar:
      to = table(as<RangeVar>(node));
      return;
    case T_RangeTableSample:
      fill_from(as<RangeTableSample>(node).relation, to);
      {
        const Name method = qualified_name(strings(as<RangeTableSample>(node).method));
        to.samples_evenly =
            method.may_be_builtin() && (method.name == "system" || method.name == "bernoulli");
      }
      append(as<RangeTableSample>(node).args, to.expressions);
      return append(as<RangeTableSample>(node).repeatable, to.expressions);
    case T_RangeSubselect:
      to.kind = From::Kind::subquery;
      to.lateral = as<RangeSubselect>(node).lateral;
      to.query = std::make_unique<Query>(query(as<RangeSubselect>(node).subquery));
      return set_alias(as<RangeSubselect>(node).alias, to);
    case T_RangeFunction:
      to.kind = From::Kind::function;
      to.ordinality = as<RangeFunction>(node).ordinality;
      for (const auto* pair : items<List>(as<RangeFunction>(node).functions)) {
        append(linitial(pair), to.expressions);
      }
      return set_alias(as<RangeFunction>(node).alias, to);
    case T_RangeTableFunc: {
      const auto& xml = as<RangeTableFunc>(node);
      to.kind = From::Kind::function;
      to.alias = "xmltable";
      for (const void* part : std::initializer_list<const void*>{xml.docexpr, xml.rowexpr,
                                                                 xml.namespaces, xml.columns}) {
        append(part, to.expressions);
      }
      return set_alias(xml.alias, to);
    }
    case T_JoinExpr:
      return fill_join(as<JoinExpr>(node), to);
    default:
      refuse_node(node);
  }
}

void Converter::fill_join(const JoinExpr& node, From& to) {
  to.kind = From::Kind::join;
  if (node.jointype == JOIN_LEFT) to.join = JoinKind::left;
  if (node.jointype == JOIN_RIGHT) to.join = JoinKind::right;
  if (node.jointype == JOIN_FULL) to.join = JoinKind::full;
  to.sides.resize(2);
  fill_from(node.larg, to.sides[0]);
  fill_from(node.rarg, to.sides[1]);
  to.natural = node.isNatural;
  to.using_columns = strings(node.usingClause);
  if (node.join_using_alias != nullptr) to.using_alias = node.join_using_alias->aliasname;
  to.on = optional_expr(node.quals);
  set_alias(node.alias, to);
}

}  // namespace shoal::sql::adapter
