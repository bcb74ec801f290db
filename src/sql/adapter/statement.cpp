#include "base/text.h"
#include "sql/adapter/raw.h"

namespace shoal::sql::adapter {
namespace {

using enum Command::Kind;

Command command(Command::Kind kind, const char* name = nullptr) {
  return {kind, name == nullptr ? std::nullopt : std::optional<std::string>(name)};
}

Command convert_fetch(const FetchStmt& node) {
  static_assert(FETCH_BACKWARD == 1 && FETCH_ABSOLUTE == 2 && FETCH_RELATIVE == 3);
  Command fetch =
      command(node.ismove ? Command::Kind::move : Command::Kind::fetch, node.portalname);
  fetch.movement = {static_cast<Movement::Direction>(node.direction),
                    node.howMany == FETCH_ALL ? Movement::kAll : node.howMany};
  return fetch;
}

Command convert_set_constraints(const ConstraintsSetStmt& node) {
  Command set = command(set_constraints);
  for (const auto* name : items<RangeVar>(node.constraints))
    set.constraints.push_back(relation_name(*name));
  set.defers = node.deferred;
  return set;
}

Command refused(const char* what) {
  return command(Command::Kind::unsupported, what);
}

void set_value(const void* node, Option& to) {
  if (IsA(node, A_Const)) node = &as<A_Const>(node).val;
  if (IsA(node, String)) to.value = as<String>(node).sval;
  if (IsA(node, Integer)) to.value = std::to_string(as<Integer>(node).ival);
  if (IsA(node, Boolean)) to.value = as<Boolean>(node).boolval ? "true" : "false";
  if (IsA(node, A_Star)) to.value = "*";
  if (IsA(node, List)) to.list = strings(node);
}

Copy convert_copy(const CopyStmt& node) {
  Copy copy;
  copy.is_from = node.is_from;
  copy.on_server = node.filename != nullptr;
  copy.columns = strings(node.attlist);
  copy.options = convert_options(node.options);
  if (node.relation == nullptr) {
    copy.query = Converter().query(node.query);
  } else {
    copy.table = relation_name(*node.relation);
    copy.query.from.emplace_back().table = *copy.table;
    copy.query.where = Converter().optional_expr(node.whereClause);
  }
  return copy;
}

CreateAs convert_create_as(const IntoClause& into, const void* query) {
  CreateAs create{created_name(*into.rel)};
  if (!IsA(query, ExecuteStmt)) create.query = Converter().query(query);
  create.temporary = into.rel->relpersistence == 't';
  create.unlogged = into.rel->relpersistence == 'u';
  create.no_data = into.skipData;
  return create;
}

Statement convert_select(const SelectStmt& node) {
  const SelectStmt* first = &node;
  while (first->op != SETOP_NONE) first = first->larg;
  if (first->intoClause == nullptr) return {Converter().query(&node)};
  CreateAs create = convert_create_as(*first->intoClause, &node);
  create.select_into = true;
  return {std::move(create)};
}

Statement convert_create_table_as(const CreateTableAsStmt& node) {
  CreateAs create = convert_create_as(*node.into, node.query);
  create.materialized = node.objtype == OBJECT_MATVIEW;
  return {std::move(create)};
}

Statement convert_explain(const ExplainStmt& node) {
  Statement statement = convert_statement(node.query);
  statement.explain_options = convert_options(node.options);
  const bool analyze = is_enabled(statement.explain_options, "analyze");
  statement.explain = analyze ? Statement::Explain::analyze : Statement::Explain::plan;
  return statement;
}

Statement convert_call(const CallStmt& node) {
  CallProcedure call;
  call.query.outputs.push_back({"", Converter().expr(node.funccall)});
  return {std::move(call)};
}

Statement convert_do(const DoStmt& node) {
  const std::vector<Option> options = convert_options(node.args);
  const Option* body = find_option(options, "as");
  return {Do{body == nullptr ? "" : body->value.value_or("")}};
}

SetVariable convert_set(const VariableSetStmt& node) {
  SetVariable set{text_of(node.name), node.is_local};
  // The grammar names its special forms in capitals, which a quoted name must not pass for.
  if (node.kind != VAR_SET_MULTI) set.name = lowercase(set.name);
  set.to_default =
      node.kind == VAR_SET_DEFAULT || node.kind == VAR_RESET || node.kind == VAR_RESET_ALL;
  if (node.kind == VAR_SET_MULTI && IsA(linitial(node.args), DefElem)) {
    set.modes = convert_options(node.args);
  }
  return set;
}

Statement convert_transaction(const TransactionStmt& node) {
  const auto with_kind = [&](Transaction::Kind kind) {
    return Statement{
        Transaction{kind, text_of(node.savepoint_name), convert_options(node.options), node.chain}};
  };
  switch (node.kind) {
    case TRANS_STMT_BEGIN:
      return with_kind(Transaction::Kind::begin);
    case TRANS_STMT_START:
      return with_kind(Transaction::Kind::start);
    case TRANS_STMT_COMMIT:
      return with_kind(Transaction::Kind::commit);
    case TRANS_STMT_ROLLBACK:
      return with_kind(Transaction::Kind::rollback);
    case TRANS_STMT_SAVEPOINT:
      return with_kind(Transaction::Kind::savepoint);
    case TRANS_STMT_RELEASE:
      return with_kind(Transaction::Kind::release);
    case TRANS_STMT_ROLLBACK_TO:
      return with_kind(Transaction::Kind::rollback_to);
    default:
      return {refused("two-phase commit by a client")};
  }
}

Command convert_discard(const DiscardStmt& node) {
  if (node.target == DISCARD_ALL) return command(discard_all);
  return command(node.target == DISCARD_TEMP ? discard_temp : discard_other);
}

std::optional<Command> convert_command(const void* node) {
  switch (nodeTag(node)) {
    case T_PrepareStmt:
      return command(prepare, as<PrepareStmt>(node).name);
    case T_ExecuteStmt:
      return command(execute, as<ExecuteStmt>(node).name);
    case T_DeallocateStmt:
      return command(deallocate, as<DeallocateStmt>(node).name);
    case T_FetchStmt:
      return convert_fetch(as<FetchStmt>(node));
    case T_ClosePortalStmt:
      return command(Command::Kind::close, as<ClosePortalStmt>(node).portalname);
    case T_ListenStmt:
      return command(Command::Kind::listen);
    case T_UnlistenStmt:
      return command(unlisten);
    case T_NotifyStmt:
      return command(notify);
    case T_VariableShowStmt:
      return command(show);
    case T_LoadStmt:
      return command(load);
    case T_ConstraintsSetStmt:
      return convert_set_constraints(as<ConstraintsSetStmt>(node));
    case T_DiscardStmt:
      return convert_discard(as<DiscardStmt>(node));
    case T_CreatedbStmt:
    case T_DropdbStmt:
      return refused("creating or dropping a database");
    case T_CreateTableSpaceStmt:
    case T_DropTableSpaceStmt:
    case T_AlterTableSpaceOptionsStmt:
    case T_AlterTableMoveAllStmt:
      return refused("managing tablespaces");
    case T_AlterSystemStmt:
      return refused("ALTER SYSTEM");
    case T_CreateSubscriptionStmt:
    case T_AlterSubscriptionStmt:
    case T_DropSubscriptionStmt:
      return refused("managing subscriptions");
    default:
      return std::nullopt;
  }
}

}  // namespace

std::vector<Option> convert_options(const List* list) {
  std::vector<Option> options;
  for (const auto* item : items<DefElem>(list)) {
    Option& option = options.emplace_back();
    option.name = item->defname;
    option.location = item->location;
    if (item->arg != nullptr) set_value(item->arg, option);
  }
  return options;
}

Statement convert_statement(const void* node) {
  switch (nodeTag(node)) {
    case T_SelectStmt:
      return convert_select(as<SelectStmt>(node));
    case T_InsertStmt:
    case T_UpdateStmt:
    case T_DeleteStmt:
    case T_MergeStmt:
      return {Converter().query(node)};
    case T_CopyStmt:
      return {convert_copy(as<CopyStmt>(node))};
    case T_CreateTableAsStmt:
      return convert_create_table_as(as<CreateTableAsStmt>(node));
    case T_ExplainStmt:
      return convert_explain(as<ExplainStmt>(node));
    case T_CallStmt:
      return convert_call(as<CallStmt>(node));
    case T_DoStmt:
      return convert_do(as<DoStmt>(node));
    case T_DeclareCursorStmt: {
      const auto& cursor = as<DeclareCursorStmt>(node);
      return {Declare{cursor.portalname, (cursor.options & CURSOR_OPT_HOLD) != 0,
                      Converter().query(cursor.query)}};
    }
    case T_VariableSetStmt:
      return {convert_set(as<VariableSetStmt>(node))};
    case T_TransactionStmt:
      return convert_transaction(as<TransactionStmt>(node));
    default:
      if (auto simple = convert_command(node)) return {std::move(*simple)};
      return {convert_definition(node)};
  }
}

}  // namespace shoal::sql::adapter
