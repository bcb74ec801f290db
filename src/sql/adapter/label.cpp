// The names that PostgreSQL gives output columns without an alias.

#include "sql/adapter/raw.h"

namespace shoal::sql::adapter {
namespace {

struct Label {
  std::string name = "?column?";
  bool firm = false;  // A cast or a CASE around it does not replace it.
};

std::string last_name(const List* names) {
  std::string last;
  for (std::string& name : strings(names)) {
    if (!name.empty()) last = std::move(name);
  }
  return last;
}

const char* value_function_name(SQLValueFunctionOp function) {
  // In the order of the enumeration, where each form with a precision follows the one without.
  constexpr const char* kNames[] = {
      "current_date", "current_time", "current_time",   "current_timestamp", "current_timestamp",
      "localtime",    "localtime",    "localtimestamp", "localtimestamp",    "current_role",
      "current_user", "user",         "session_user",   "current_catalog",   "current_schema"};
  return kNames[function];
}

Label find_label(const void* node);

Label subquery_label(const SubLink& link) {
  if (link.subLinkType == EXISTS_SUBLINK) return {"exists", true};
  if (link.subLinkType == ARRAY_SUBLINK) return {"array", true};
  if (link.subLinkType != EXPR_SUBLINK) return {};
  const auto* select = &as<SelectStmt>(link.subselect);
  while (select->op != SETOP_NONE) select = select->larg;
  if (select->targetList == nullptr) return {"column1", true};
  const auto& first = as<ResTarget>(linitial(select->targetList));
  return {first.name != nullptr ? first.name : find_label(first.val).name, true};
}

Label or_else(Label inner, std::string name) {
  return inner.firm ? std::move(inner) : Label{std::move(name)};
}

Label find_label(const void* node) {
  if (node == nullptr) return {};
  switch (nodeTag(node)) {
    case T_ColumnRef:
      return {strings(as<ColumnRef>(node).fields).back(), true};
    case T_A_Indirection: {
      std::string field = last_name(as<A_Indirection>(node).indirection);
      return field.empty() ? find_label(as<A_Indirection>(node).arg)
                           : Label{std::move(field), true};
    }
    case T_FuncCall:
      return {last_name(as<FuncCall>(node).funcname), true};
    case T_A_Expr:
      return as<A_Expr>(node).kind == AEXPR_NULLIF ? Label{"nullif", true} : Label{};
    case T_TypeCast:
      return or_else(find_label(as<TypeCast>(node).arg),
                     last_name(as<TypeCast>(node).typeName->names));
    case T_CaseExpr:
      return or_else(find_label(as<CaseExpr>(node).defresult), "case");
    case T_CollateClause:
      return find_label(as<CollateClause>(node).arg);
    case T_SubLink:
      return subquery_label(as<SubLink>(node));
    case T_GroupingFunc:
      return {"grouping", true};
    case T_A_ArrayExpr:
      return {"array", true};
    case T_RowExpr:
      return {"row", true};
    case T_CoalesceExpr:
      return {"coalesce", true};
    case T_MinMaxExpr:
      return {as<MinMaxExpr>(node).op == IS_GREATEST ? "greatest" : "least", true};
    case T_SQLValueFunction:
      return {value_function_name(as<SQLValueFunction>(node).op), true};
    case T_XmlExpr:
    case T_XmlSerialize:
      return {"", true};
    default:
      return {};
  }
}

}  // namespace

std::string label_of(const void* node) {
  return find_label(node).name;
}

}  // namespace shoal::sql::adapter
