#include "catalog/code.h"

#include <algorithm>

#include "catalog/catalog.h"
#include "catalog/effects_usage.h"
#include "sql/query.h"

namespace shoal::catalog {

std::optional<std::vector<const sql::Expr*>> Routine::arguments_in(const sql::Expr& call) const {
  if (!call.schema.empty() && call.schema != schema) return std::nullopt;
  const auto passed =
      static_cast<std::size_t>(std::ranges::count(parameters, true, &Parameter::passed));
  if (call.args.size() + defaults < passed || (call.args.size() > passed && !variadic)) {
    return std::nullopt;
  }
  std::vector<const sql::Expr*> arguments(parameters.size());
  std::size_t next = 0;
  for (const sql::Expr& argument : call.args) {
    if (argument.kind == sql::ExprKind::other && !argument.qualifier.empty()) {
      const auto named = std::ranges::find(parameters, argument.qualifier, &Parameter::name);
      if (named == parameters.end()) return std::nullopt;
      arguments[static_cast<std::size_t>(named - parameters.begin())] = &argument.args[0];
      continue;
    }
    while (next < parameters.size() && !parameters[next].passed) ++next;
    if (next < parameters.size()) arguments[next++] = &argument;
  }
  return arguments;
}

void Judgement::add(const Judgement& other) {
  effects.add(other.effects);
  if (stray.empty()) stray = other.stray;
}

bool Policy::binds(const std::string& role, const Catalog& catalog) const {
  const auto has_rights_of = [&](Oid other) {
    const auto members = catalog.role_members.find(other);
    return members != catalog.role_members.end() && std::ranges::count(members->second, role) > 0;
  };
  return std::ranges::count(catalog.unbound_roles, role) == 0 && !has_rights_of(exempt_owner) &&
         (roles.empty() || std::ranges::any_of(roles, has_rights_of));
}

bool TableCode::runs(const std::string& sql, unsigned events) const {
  const auto found = causes.find(sql);
  return ((found == causes.end() ? kAnyWrite : found->second) & events) != 0;
}

Judgement TableCode::of_writes(unsigned events) const {
  Judgement all;
  for (std::size_t i = 0; i < kWrites.size(); ++i) {
    if ((kWrites[i] & events) != 0) all.add(writes[i]);
  }
  return all;
}

bool calls_sharded_function(std::string_view sql, const Catalog& catalog) {
  return std::ranges::any_of(scan_sql(sql).calls, [&catalog](const QualifiedName& call) {
    // The client's encoding may hide a name from the catalog.
    const Function* function = catalog.find_function(call.name);
    return function == nullptr ? !types::is_plain_ascii(call.name) : function->effects.uses_sharded;
  });
}

}  // namespace shoal::catalog
