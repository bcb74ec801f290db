#pragma once

#include "advisor/layout.h"

namespace shoal::advisor {

// What a cluster would refuse the layout for, and only its administrator can decide to change.
std::vector<std::string> prerequisites(const Database& database, const Layout& layout,
                                       const std::vector<Scope>& scopes);

// The statements that apply a layout through a router. Empty if every table stays home.
std::string plan_sql(const Database& database, const Layout& layout,
                     const std::vector<Scope>& scopes);

}  // namespace shoal::advisor
