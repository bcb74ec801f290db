#include <algorithm>

#include "sql/adapter/raw.h"

namespace shoal::sql::adapter {
namespace {

using Kind = Definition::Kind;

void add_relation(const RangeVar* relation, Definition& to) {
  if (relation != nullptr) to.relations.push_back(relation_name(*relation));
}

void add_relations(const List* relations, Definition& to) {
  for (const auto* relation : items<RangeVar>(relations)) add_relation(relation, to);
}

void add_name(const List* names, Definition& to) {
  to.objects.push_back(qualified_name(strings(names)));
}

void add_named(ObjectType type, const void* names, Definition& to) {
  std::vector<std::string> parts = strings(names);
  switch (type) {
    case OBJECT_COLUMN:
    case OBJECT_POLICY:
    case OBJECT_RULE:
    case OBJECT_TABCONSTRAINT:
    case OBJECT_TRIGGER:
      parts.pop_back();
      [[fallthrough]];
    case OBJECT_FOREIGN_TABLE:
    case OBJECT_INDEX:
    case OBJECT_MATVIEW:
    case OBJECT_SEQUENCE:
    case OBJECT_TABLE:
    case OBJECT_VIEW:
      to.relations.push_back(qualified_name(std::move(parts)));
      return;
    default:
      to.objects.push_back(qualified_name(std::move(parts)));
  }
}

// The grammar has a different form for each kind of object.
void add_object(ObjectType type, const void* object, Definition& to) {
  if (object == nullptr) return;
  if (IsA(object, RangeVar)) add_relation(&as<RangeVar>(object), to);
  if (IsA(object, ObjectWithArgs)) add_name(as<ObjectWithArgs>(object).objname, to);
  if (IsA(object, TypeName)) add_name(as<TypeName>(object).names, to);
  if (IsA(object, List)) add_named(type, object, to);
  if (IsA(object, String) && type == OBJECT_SCHEMA) to.objects.push_back({as<String>(object).sval});
}

template <typename Alter>
void add_altered(ObjectType type, const Alter& node, Definition& to) {
  add_relation(node.relation, to);
  add_object(type, node.object, to);
}

void add_constraint(const Constraint& constraint, std::vector<std::string> columns,
                    Definition& to) {
  to.adds_unique |= constraint.contype == CONSTR_UNIQUE || constraint.contype == CONSTR_PRIMARY;
  if (constraint.contype != CONSTR_FOREIGN || constraint.skip_validation) return;
  to.foreign_keys.push_back({std::move(columns), relation_name(*constraint.pktable),
                             strings(constraint.pk_attrs),
                             static_cast<std::size_t>(constraint.location)});
}

// Where the clause after a column's constraint begins. DEFERRABLE and the like are part of it.
std::size_t next_clause(const ColumnDef& column, int location) {
  std::size_t next = std::string::npos;
  const auto consider = [&](int other) {
    if (other > location) next = std::min(next, static_cast<std::size_t>(other));
  };
  if (column.collClause != nullptr) consider(column.collClause->location);
  for (const auto* constraint : items<Constraint>(column.constraints)) {
    if (constraint->contype < CONSTR_ATTR_DEFERRABLE) consider(constraint->location);
  }
  return next;
}

void add_new_column(const ColumnDef& column, bool if_missing, Definition& to) {
  const std::string type = qualified_name(strings(column.typeName->names)).name;
  bool sequence = type == "serial" || type == "bigserial" || type == "smallserial" ||
                  type == "serial2" || type == "serial4" || type == "serial8";
  for (const auto* constraint : items<Constraint>(column.constraints)) {
    sequence |= constraint->contype == CONSTR_IDENTITY;
    add_constraint(*constraint, {column.colname}, to);
    if (constraint->contype == CONSTR_FOREIGN && !constraint->skip_validation) {
      ForeignKey& key = to.foreign_keys.back();
      key.limit = next_clause(column, constraint->location);
      key.of_column = true;
      key.is_uncertain = if_missing;
    }
    if (constraint->contype == CONSTR_DEFAULT) {
      to.fills.outputs.push_back({"", Converter().expr(constraint->raw_expr)});
    }
  }
  if (sequence) {
    to.fills.outputs.push_back(
        {"", {.kind = ExprKind::call, .text = "nextval", .call = std::make_unique<Call>()}});
  }
}

void add_alter_table(const AlterTableStmt& node, Definition& to) {
  add_relation(node.relation, to);
  bool adds_invalid_key = false;
  for (const auto* step : items<AlterTableCmd>(node.cmds)) {
    if (step->subtype == AT_AddColumn)
      add_new_column(as<ColumnDef>(step->def), step->missing_ok, to);
    if (step->subtype == AT_ValidateConstraint) to.validated.emplace_back(step->name);
    to.disables_all_triggers |= step->subtype == AT_DisableTrigAll;
    if (step->subtype == AT_AlterColumnType || step->subtype == AT_DropColumn)
      to.replaced_columns.emplace_back(step->name);
    if (step->subtype == AT_AddConstraint) {
      const auto& constraint = as<Constraint>(step->def);
      add_constraint(constraint, strings(constraint.fk_attrs), to);
      adds_invalid_key |= constraint.contype == CONSTR_FOREIGN && constraint.skip_validation;
    }
    if (step->subtype == AT_AlterColumnType && as<ColumnDef>(step->def).raw_default != nullptr) {
      to.fills.outputs.push_back({"", Converter().expr(as<ColumnDef>(step->def).raw_default)});
    }
    if (step->subtype == AT_DetachPartition && as<PartitionCmd>(step->def).concurrent) {
      to.transactional = false;
    }
  }
  for (ForeignKey& key : to.foreign_keys) key.is_uncertain |= adds_invalid_key;
}

void add_alter_sequence(const AlterSeqStmt& node, Definition& to) {
  add_relation(node.sequence, to);
  bool restarts = false;
  for (const auto* option : items<DefElem>(node.options)) {
    const std::string_view name = option->defname;
    to.bounds_sequence |= name == "minvalue" || name == "maxvalue";
    restarts |= name == "restart";
  }
  to.bounds_sequence &= !restarts;
}

void add_index(const IndexStmt& node, Definition& to) {
  add_relation(node.relation, to);
  to.transactional = !node.concurrent;
  to.adds_unique = node.unique;
}

bool add_creation(const void* node, Definition& to) {
  switch (nodeTag(node)) {
    case T_CreateStmt:
    case T_CreateForeignTableStmt:
      to.created.push_back(created_name(*as<CreateStmt>(node).relation));
      break;
    case T_CreateSeqStmt:
      to.created.push_back(created_name(*as<CreateSeqStmt>(node).sequence));
      break;
    case T_CompositeTypeStmt:
      to.created.push_back(created_name(*as<CompositeTypeStmt>(node).typevar));
      break;
    case T_ViewStmt:
      to.created.push_back(created_name(*as<ViewStmt>(node).view));
      to.view = Converter().query(as<ViewStmt>(node).query);
      break;
    case T_CreateFunctionStmt:
      to.created.push_back(qualified_name(strings(as<CreateFunctionStmt>(node).funcname)));
      to.options = convert_options(as<CreateFunctionStmt>(node).options);
      break;
    case T_CreateEnumStmt:
      to.created.push_back(qualified_name(strings(as<CreateEnumStmt>(node).typeName)));
      break;
    case T_CreateDomainStmt:
      to.created.push_back(qualified_name(strings(as<CreateDomainStmt>(node).domainname)));
      break;
    case T_DefineStmt:
      to.created.push_back(qualified_name(strings(as<DefineStmt>(node).defnames)));
      break;
    case T_IndexStmt:
      add_index(as<IndexStmt>(node), to);
      break;
    case T_CreateTrigStmt:
      add_relation(as<CreateTrigStmt>(node).relation, to);
      break;
    case T_RuleStmt:
      add_relation(as<RuleStmt>(node).relation, to);
      break;
    case T_CreatePolicyStmt:
      add_relation(as<CreatePolicyStmt>(node).table, to);
      break;
    default:
      return false;
  }
  return true;
}

bool add_change(const void* node, Definition& to) {
  switch (nodeTag(node)) {
    case T_AlterTableStmt:
      add_alter_table(as<AlterTableStmt>(node), to);
      break;
    case T_AlterSeqStmt:
      add_alter_sequence(as<AlterSeqStmt>(node), to);
      break;
    case T_AlterPolicyStmt:
      add_relation(as<AlterPolicyStmt>(node).table, to);
      break;
    case T_AlterFunctionStmt:
      add_name(as<AlterFunctionStmt>(node).func->objname, to);
      break;
    case T_AlterEnumStmt:
      add_name(as<AlterEnumStmt>(node).typeName, to);
      break;
    case T_AlterOwnerStmt:
      add_altered(as<AlterOwnerStmt>(node).objectType, as<AlterOwnerStmt>(node), to);
      break;
    case T_AlterObjectSchemaStmt:
      add_altered(as<AlterObjectSchemaStmt>(node).objectType, as<AlterObjectSchemaStmt>(node), to);
      break;
    case T_RenameStmt:
      add_altered(as<RenameStmt>(node).renameType, as<RenameStmt>(node), to);
      if (as<RenameStmt>(node).renameType == OBJECT_SCHEMA) {
        to.objects.push_back({as<RenameStmt>(node).subname});
      }
      break;
    case T_CommentStmt:
      add_object(as<CommentStmt>(node).objtype, as<CommentStmt>(node).object, to);
      break;
    case T_GrantStmt:
      to.kind = Kind::grant;
      for (const void* object : items(as<GrantStmt>(node).objects)) {
        add_object(as<GrantStmt>(node).objtype, object, to);
      }
      break;
    case T_DropStmt:
      to.transactional = !as<DropStmt>(node).concurrent;
      for (const void* object : items(as<DropStmt>(node).objects)) {
        add_object(as<DropStmt>(node).removeType, object, to);
      }
      break;
    default:
      return false;
  }
  return true;
}

bool reshapes(const AlterTableCmd* step) {
  switch (step->subtype) {
    case AT_AddColumn:
    case AT_DropColumn:
    case AT_AlterColumnType:
    case AT_SetNotNull:
    case AT_DropNotNull:
    case AT_DropExpression:
    case AT_AddConstraint:
    case AT_DropConstraint:
    case AT_ValidateConstraint:
    case AT_AttachPartition:
    case AT_DetachPartition:
    case AT_SetLogged:
    case AT_SetUnLogged:
    case AT_ReplicaIdentity:
      return true;
    default:
      return false;
  }
}

bool is_table_or_index(ObjectType type) {
  return type == OBJECT_TABLE || type == OBJECT_INDEX;
}

bool reshapes_relations(const void* node) {
  switch (nodeTag(node)) {
    case T_AlterTableStmt:
      return std::ranges::any_of(items<AlterTableCmd>(as<AlterTableStmt>(node).cmds), reshapes);
    case T_DropStmt:
      return is_table_or_index(as<DropStmt>(node).removeType);
    case T_RenameStmt:
      return as<RenameStmt>(node).renameType == OBJECT_TABLE ||
             as<RenameStmt>(node).renameType == OBJECT_COLUMN;
    case T_AlterObjectSchemaStmt:
      return as<AlterObjectSchemaStmt>(node).objectType == OBJECT_TABLE;
    default:
      return IsA(node, IndexStmt) || IsA(node, AlterDomainStmt);
  }
}

void note_reshaped(const void* node, Definition& to) {
  if (reshapes_relations(node)) to.reshaped = to.relations;
  if (!IsA(node, CreateStmt) || as<CreateStmt>(node).partbound == nullptr) return;
  to.reshaped.emplace();
  for (const auto* parent : items<RangeVar>(as<CreateStmt>(node).inhRelations))
    to.reshaped->push_back(relation_name(*parent));
}

bool add_maintenance(const void* node, Definition& to) {
  switch (nodeTag(node)) {
    case T_VacuumStmt:
      to.transactional = !as<VacuumStmt>(node).is_vacuumcmd;
      for (const auto* item : items<VacuumRelation>(as<VacuumStmt>(node).rels)) {
        add_relation(item->relation, to);
      }
      break;
    case T_ClusterStmt:
      add_relation(as<ClusterStmt>(node).relation, to);
      to.transactional = false;  // As for REINDEX, the table may be partitioned.

      break;
    case T_ReindexStmt:
      add_relation(as<ReindexStmt>(node).relation, to);
      to.transactional = false;
      break;
    case T_CheckPointStmt:
      break;
    default:
      return false;
  }
  to.kind = Kind::maintenance;
  return true;
}

}  // namespace

Name created_name(const RangeVar& relation) {
  Name name = relation_name(relation);
  if (relation.relpersistence == 't') name.schema = "pg_temp";
  return name;
}

// Every statement that is not a query or a command is a definition, known here or not.
Definition convert_definition(const void* node) {
  Definition result;
  const bool is_known =
      add_creation(node, result) || add_change(node, result) || add_maintenance(node, result);
  note_reshaped(node, result);
  if (is_known) return result;
  if (IsA(node, TruncateStmt)) {
    result.kind = Kind::truncate;
    add_relations(as<TruncateStmt>(node).relations, result);
    result.restarts_sequences = as<TruncateStmt>(node).restart_seqs;
  } else if (IsA(node, LockStmt)) {
    result.kind = Kind::lock;
    add_relations(as<LockStmt>(node).relations, result);
  } else if (IsA(node, RefreshMatViewStmt)) {
    result.kind = Kind::refresh;
    add_relation(as<RefreshMatViewStmt>(node).relation, result);
    result.no_data = as<RefreshMatViewStmt>(node).skipData;
  } else if (IsA(node, CreateRoleStmt) || IsA(node, AlterRoleStmt)) {
    result.kind = Kind::role;
    const char* name = IsA(node, CreateRoleStmt) ? as<CreateRoleStmt>(node).role
                                                 : as<AlterRoleStmt>(node).role->rolename;
    if (name != nullptr) result.objects.push_back({.name = name});
    result.options = convert_options(IsA(node, CreateRoleStmt) ? as<CreateRoleStmt>(node).options
                                                               : as<AlterRoleStmt>(node).options);
  }
  return result;
}

}  // namespace shoal::sql::adapter
