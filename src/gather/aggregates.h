#pragma once

#include <string_view>

namespace shoal::gather {

// How one of PostgreSQL's aggregates of one argument is computed in two steps. In `partials`, {} is
// the argument. In `total`, {0} and {1} are the shards' results.
struct SplitAggregate {
  std::string_view name;
  std::string_view total;
  std::string_view partials[2];
};

// All of them ignore NULLs.
constexpr SplitAggregate kSplitAggregates[] = {
    {"count", "COALESCE(shoal.add_partials({0}), 0)", {"pg_catalog.count({})"}},
    {"sum", "shoal.add_partials({0})", {"pg_catalog.sum({})"}},
    {"avg",
     "(pg_catalog.sum({0}) OPERATOR(pg_catalog./) pg_catalog.sum({1}))",
     {"pg_catalog.sum(shoal.as_summand({}))", "pg_catalog.count({})"}},
    {"min", "pg_catalog.min({0})", {"pg_catalog.min({})"}},
    {"max", "pg_catalog.max({0})", {"pg_catalog.max({})"}},
    {"bool_and", "pg_catalog.bool_and({0})", {"pg_catalog.bool_and({})"}},
    {"every", "pg_catalog.bool_and({0})", {"pg_catalog.bool_and({})"}},
    {"bool_or", "pg_catalog.bool_or({0})", {"pg_catalog.bool_or({})"}},
    {"bit_and", "pg_catalog.bit_and({0})", {"pg_catalog.bit_and({})"}},
    {"bit_or", "pg_catalog.bit_or({0})", {"pg_catalog.bit_or({})"}},
    {"bit_xor", "pg_catalog.bit_xor({0})", {"pg_catalog.bit_xor({})"}},
    {"range_agg", "pg_catalog.range_agg({0})", {"pg_catalog.range_agg({})"}},
};

}  // namespace shoal::gather
