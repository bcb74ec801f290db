#include "planner/conflict.h"

#include <algorithm>

namespace shoal::planner {

bool may_conflict_elsewhere(const sql::Query& insert, const catalog::Relation& table,
                            const Names& names) {
  if (insert.branches.empty() || !table.watch.inserts || !names.has_several_shards()) return false;
  const auto is_arbiter = [&](std::size_t column) {
    return std::ranges::any_of(insert.branches[0].arbiter_columns, [&](const std::string& name) {
      return names.spelling(name) == table.columns[column].name;
    });
  };
  if (std::ranges::all_of(table.key, is_arbiter)) return false;
  // A partitioned table lists none of its partitions' indexes. A salted one has no partitions.
  if (table.global_indexes.empty()) return table.salts.empty();
  return std::ranges::any_of(table.global_indexes, [](const catalog::GlobalIndex& index) {
    return index.kind != catalog::GlobalIndex::Kind::lookup;
  });
}

}  // namespace shoal::planner
