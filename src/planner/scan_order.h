#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "planner/analysis.h"

// ORDER BY a range key: no shard need be read before the rows have come to its first range.
namespace shoal::planner {

struct SortedColumn {
  Var var = 0;
  bool descending = false;
  bool nulls_first = false;
};

// The shards in the order in which their rows begin.
struct Turns {
  std::vector<ShardId> shards;
  std::size_t sort_key = 0;  // The item of ORDER BY that decides.

  // Whether that shard may have a row that does not come after one with this binary value.
  bool is_due(std::size_t turn, std::optional<std::string_view> value) const;

  SortedColumn order;
  types::KeyType type;
  types::Encodings encodings;
  std::string prefix;
  std::vector<std::string> edges;  // By turn, the locator at which its rows begin.
};

class ScanOrder {
 public:
  // `sorted` are the leading items of ORDER BY that are plain columns, never NULL by a join. Null
  // unless they begin with a column of a range key.
  static std::shared_ptr<const ScanOrder> make(std::span<const SortedColumn> sorted,
                                               const Analysis& analysis, const Names& names);

  // Nothing if the parameters leave the order open, or while ranges change their shards.
  std::optional<Turns> turns(const ShardSet& shards, Values parameters) const;

 private:
  KeyRoute::Parts parts_;                                     // Of the one table.
  std::vector<std::pair<SortedColumn, std::size_t>> sorted_;  // With their places in the key.
};

}  // namespace shoal::planner
