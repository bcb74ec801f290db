#include "planner/scope.h"

#include <algorithm>

namespace shoal::planner {
namespace {

const Fields* table_in(const Scope& scope, std::string_view schema, std::string_view name) {
  if (scope.source == nullptr) return nullptr;
  for (const Source::Table& table : scope.source->tables) {
    if (table.name == name && (schema.empty() || table.schema == schema)) return &table.fields;
  }
  return nullptr;
}

}  // namespace

const Field* Fields::find(std::string_view name) const {
  const auto found = std::ranges::find(list, name, &Field::name);
  return found == list.end() ? nullptr : &*found;
}

bool Fields::may_have_others() const {
  return partial || find("") != nullptr;
}

void Fields::append(const Fields& other) {
  list.insert(list.end(), other.list.begin(), other.list.end());
  partial |= other.partial;
}

void Fields::make_nullable() {
  for (Field& field : list) field.nullable = true;
}

void Source::append(Source other) {
  fields.append(other.fields);
  groups.insert(groups.end(), other.groups.begin(), other.groups.end());
  std::ranges::move(other.tables, std::back_inserter(tables));
}

void Source::make_nullable() {
  fields.make_nullable();
  for (Table& table : tables) table.fields.make_nullable();
}

Scope::Found Scope::find_column(std::string_view schema, std::string_view table,
                                std::string_view name) const {
  const Level* uncertain = nullptr;
  for (const Scope* scope = this; scope != nullptr; scope = scope->parent) {
    if (!table.empty()) {
      if (const Fields* fields = table_in(*scope, schema, table)) {
        return {fields->find(name), scope->level};
      }
    } else if (scope->source != nullptr) {
      if (const Field* field = scope->source->fields.find(name)) {
        return {uncertain == nullptr || uncertain == scope->level ? field : nullptr, scope->level};
      }
      if (uncertain == nullptr && scope->source->fields.may_have_others()) uncertain = scope->level;
    }
  }
  if (!table.empty()) return {};
  for (const Scope* scope = this; scope != nullptr; scope = scope->parent) {
    if (table_in(*scope, "", name) != nullptr) return {nullptr, scope->level};  // A whole row.
  }
  return {nullptr, uncertain};
}

const Fields* Scope::find_table(std::string_view schema, std::string_view table) const {
  for (const Scope* scope = this; scope != nullptr; scope = scope->parent) {
    if (const Fields* fields = table_in(*scope, schema, table)) return fields;
  }
  return nullptr;
}

}  // namespace shoal::planner
