#include <set>

#include "sql/adapter/raw.h"

namespace shoal::sql::adapter {
namespace {

void set_name(const List* names, Expr& to) {
  Name name = qualified_name(strings(names));
  to.text = std::move(name.name);
  to.schema = std::move(name.schema);
}

void fill_constant(const A_Const& node, Expr& to) {
  to.location = node.location;
  if (node.isnull) {
    to.kind = ExprKind::null;
  } else if (IsA(&node.val, Integer) || IsA(&node.val, Float)) {
    to.kind = ExprKind::number;
    to.text = IsA(&node.val, Float) ? node.val.fval.fval : std::to_string(node.val.ival.ival);
  } else if (IsA(&node.val, String)) {
    to.kind = ExprKind::string;
    to.text = node.val.sval.sval;
  } else if (IsA(&node.val, Boolean)) {
    to.kind = ExprKind::boolean;
    to.text = node.val.boolval.boolval ? "true" : "false";
  }
}

void fill_column(const ColumnRef& node, Expr& to) {
  std::vector<std::string> parts = strings(node.fields);
  to.location = node.location;
  to.text = std::move(parts.back());
  to.kind = to.text.empty() ? ExprKind::star : ExprKind::column;
  parts.pop_back();
  Name table = qualified_name(std::move(parts));
  to.qualifier = std::move(table.name);
  to.schema = std::move(table.schema);
}

void fill_type(const TypeName& type, Expr& to) {
  set_name(type.names, to);
  to.to_array = type.arrayBounds != nullptr;
  to.has_modifier = type.typmods != nullptr;
  if (!to.has_modifier) return;
  const void* first = linitial(type.typmods);
  const bool integer = IsA(first, A_Const) && IsA(&as<A_Const>(first).val, Integer);
  to.number = integer ? as<A_Const>(first).val.ival.ival : -1;
}

ExprKind operation_kind(A_Expr_Kind kind, std::string_view name) {
  switch (kind) {
    case AEXPR_OP:
      return ExprKind::operation;
    case AEXPR_OP_ANY:
      return ExprKind::any;
    case AEXPR_IN:
      return name == "=" ? ExprKind::in : ExprKind::other;
    case AEXPR_BETWEEN:
      return ExprKind::between;
    case AEXPR_NOT_DISTINCT:
      return ExprKind::not_distinct;
    default:
      return ExprKind::other;
  }
}

bool collect_child(Node* child, void* children) {
  static_cast<std::vector<const void*>*>(children)->push_back(child);
  return false;
}

std::set<const void*> results_of(const void* node) {
  if (!IsA(node, CaseExpr)) return {};
  std::set<const void*> results{as<CaseExpr>(node).defresult};
  for (const auto* when : items<CaseWhen>(as<CaseExpr>(node).args)) results.insert(when->result);
  return results;
}

}  // namespace

std::vector<std::string> strings(const void* list) {
  std::vector<std::string> result;
  for (const void* item : items(list)) {
    result.emplace_back(IsA(item, String) ? as<String>(item).sval : "");
  }
  return result;
}

Name qualified_name(std::vector<std::string> parts) {
  Name name;
  for (std::string* part : {&name.name, &name.schema, &name.database}) {
    if (parts.empty()) break;
    *part = std::move(parts.back());
    parts.pop_back();
  }
  return name;
}

void refuse_node(const void* node) {
  throw unsupported("this statement uses syntax that Shoal cannot analyze",
                    "Write it without syntax that is newer than PostgreSQL 15.")
      .detail("The parser's node type is " + std::to_string(nodeTag(node)) + ".");
}

Expr Converter::expr(const void* node) {
  Expr result;
  fill(node, result);
  return result;
}

std::optional<Expr> Converter::optional_expr(const void* node) {
  if (node == nullptr) return std::nullopt;
  return expr(node);
}

void Converter::append(const void* node_or_list, std::vector<Expr>& to) {
  if (node_or_list == nullptr || IsA(node_or_list, TypeName)) return;
  if (IsA(node_or_list, List)) {
    if (to.empty()) to.reserve(list_length(&as<List>(node_or_list)));
    for (const void* item : items(node_or_list)) append(item, to);
  } else if (IsA(node_or_list, SortBy)) {
    append(as<SortBy>(node_or_list).node, to);
  } else {
    fill(node_or_list, to.emplace_back());
  }
}

void Converter::fill(const void* node, Expr& to) {
  const DepthGuard guard(depth_);
  switch (nodeTag(node)) {
    case T_A_Const:
      return fill_constant(as<A_Const>(node), to);
    case T_ColumnRef:
      return fill_column(as<ColumnRef>(node), to);
    case T_A_Expr:
      return fill_operation(as<A_Expr>(node), to);
    case T_FuncCall:
      return fill_call(as<FuncCall>(node), to);
    case T_SubLink:
      return fill_subquery(as<SubLink>(node), to);
    case T_A_Indirection:
      return fill_indirection(as<A_Indirection>(node), to);
    case T_ParamRef:
      to.kind = ExprKind::parameter;
      to.number = as<ParamRef>(node).number - 1;
      to.location = as<ParamRef>(node).location;
      return;
    case T_TypeCast:
      to.kind = ExprKind::cast;
      to.location = as<TypeCast>(node).location;
      fill_type(*as<TypeCast>(node).typeName, to);
      return append(as<TypeCast>(node).arg, to.args);
    case T_BoolExpr:
      if (as<BoolExpr>(node).boolop == AND_EXPR) to.kind = ExprKind::conjunction;
      if (as<BoolExpr>(node).boolop == OR_EXPR) to.kind = ExprKind::disjunction;
      return append(as<BoolExpr>(node).args, to.args);
    case T_NullTest:
      if (as<NullTest>(node).nulltesttype == IS_NULL) to.kind = ExprKind::is_null;
      return append(as<NullTest>(node).arg, to.args);
    case T_RowExpr:
      to.kind = ExprKind::row;
      return append(as<RowExpr>(node).args, to.args);
    case T_A_ArrayExpr:
      to.kind = ExprKind::array;
      return append(as<A_ArrayExpr>(node).elements, to.args);
    case T_GroupingSet:
      to.kind = ExprKind::grouping_set;
      return append(as<GroupingSet>(node).content, to.args);
    case T_SetToDefault:
      to.kind = ExprKind::default_value;
      to.location = as<SetToDefault>(node).location;
      return;
    case T_CurrentOfExpr:
      to.kind = ExprKind::current_of;
      to.text = text_of(as<CurrentOfExpr>(node).cursor_name);
      return;
    case T_SQLValueFunction:
      to.location = as<SQLValueFunction>(node).location;
      to.kind = as<SQLValueFunction>(node).op < SVFOP_CURRENT_ROLE ? ExprKind::clock_value
                                                                   : ExprKind::session_value;
      return;
    default:
      return fill_from_children(node, to);
  }
}

void Converter::fill_operation(const A_Expr& node, Expr& to) {
  set_name(node.name, to);
  to.kind = operation_kind(node.kind, to.text);
  to.location = node.location;
  append(node.lexpr, to.args);
  append(node.rexpr, to.args);
}

void Converter::fill_call(const FuncCall& node, Expr& to) {
  to.kind = ExprKind::call;
  to.location = node.location;
  set_name(node.funcname, to);
  append(node.args, to.args);
  to.call = std::make_unique<Call>();
  to.call->distinct = node.agg_distinct;
  append(node.agg_order, to.call->order_and_filter);
  append(node.agg_filter, to.call->order_and_filter);
  to.call->aggregate_syntax =
      node.agg_star || node.agg_distinct || !to.call->order_and_filter.empty();
  if (node.over == nullptr) return;
  to.call->over = window(*node.over);
  if (node.over->name != nullptr) to.call->over->base = std::exchange(to.call->over->name, "");
}

Window Converter::window(const WindowDef& node) {
  Window result{text_of(node.name), text_of(node.refname)};
  append(node.partitionClause, result.partition);
  append(node.orderClause, result.order_and_frame);
  append(node.startOffset, result.order_and_frame);
  append(node.endOffset, result.order_and_frame);
  return result;
}

void Converter::fill_subquery(const SubLink& node, Expr& to) {
  const bool any = node.subLinkType == ANY_SUBLINK;
  to.kind = any ? ExprKind::in_subquery : ExprKind::subquery;
  if (node.subLinkType == EXISTS_SUBLINK) to.kind = ExprKind::exists;
  if (node.subLinkType == ARRAY_SUBLINK) to.kind = ExprKind::other;
  to.location = node.location;
  set_name(node.operName, to);
  if (any && to.text.empty()) to.text = "=";
  append(node.testexpr, to.args);
  to.query = std::make_unique<Query>(query(node.subselect));
}

// One node holds the whole chain, so that a long one is not deep.
void Converter::fill_indirection(const A_Indirection& node, Expr& to) {
  append(node.arg, to.args);
  for (const void* step : items(node.indirection)) {
    if (IsA(step, A_Star)) {
      to.kind = ExprKind::star;
    } else if (IsA(step, String)) {
      Expr& field = to.args.emplace_back();
      field.kind = ExprKind::field;
      field.text = as<String>(step).sval;
    } else {
      append(step, to.args);
    }
  }
}

// The library's walker ends the process on a node that it does not know, hence the list.
void Converter::fill_from_children(const void* node, Expr& to) {
  switch (nodeTag(node)) {
    case T_A_Indices:
    case T_BooleanTest:
    case T_CaseExpr:
    case T_CoalesceExpr:
    case T_CollateClause:
    case T_GroupingFunc:
    case T_MinMaxExpr:
    case T_NamedArgExpr:
    case T_RangeTableFuncCol:
    case T_ResTarget:
    case T_XmlExpr:
    case T_XmlSerialize:
      break;
    default:
      refuse_node(node);
  }
  std::vector<const void*> children;
#if PG_VERSION_NUM >= 160000
  const auto walker = collect_child;
#else
  // NOLINTNEXTLINE(bugprone-casting-through-void): version 15 declares no parameters for it
  const auto walker = reinterpret_cast<bool (*)()>(reinterpret_cast<void*>(collect_child));
#endif
  raw_expression_tree_walker(static_cast<Node*>(const_cast<void*>(node)), walker, &children);
  const auto results = results_of(node);
  for (const void* child : children) {
    append(child, to.args);
    if (child != nullptr && results.contains(child)) to.args.back().is_result = true;
  }
  if (IsA(node, CoalesceExpr)) {
    for (Expr& operand : to.args) operand.is_result = true;
  }
  if (IsA(node, NamedArgExpr)) to.qualifier = as<NamedArgExpr>(node).name;
}

}  // namespace shoal::sql::adapter
