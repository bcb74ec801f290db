#pragma once

#include <vector>

#include "advisor/database.h"

namespace shoal::advisor {

// By table and column, a number that columns share if they name the same things, as users.id and
// orders.user_id do. Foreign keys tell that, and names where there are none.
using Domains = std::vector<std::vector<std::size_t>>;
Domains find_domains(const Database& database);

}  // namespace shoal::advisor
