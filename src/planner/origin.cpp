#include "planner/origin.h"

#include <algorithm>

namespace shoal::planner {
namespace {

bool has_tenant_key(Origin child, const auto& leads_there) {
  return std::ranges::any_of(child.table->foreign_keys, [&](const catalog::ForeignKey& key) {
    return key.same_key && key.columns.size() == 1 && key.columns[0] == child.column &&
           leads_there(key.parent, key.parent_columns[0]);
  });
}

bool refers_to(Origin child, Oid parent, std::size_t column) {
  return has_tenant_key(child,
                        [&](Oid table, std::size_t at) { return table == parent && at == column; });
}

}  // namespace

bool implies_same_key(Origin a, Origin b) {
  return refers_to(a, b.table->oid, b.column) || refers_to(b, a.table->oid, a.column) ||
         has_tenant_key(a, [b](Oid parent, std::size_t at) { return refers_to(b, parent, at); });
}

}  // namespace shoal::planner
