#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "planner/statements.h"

namespace shoal::planner {

// The ids that a COPY's data lacks. The router puts them in front of each row.
class CopyIds {
 public:
  struct Column {
    catalog::IdSource source;
    std::string name;  // In the client's encoding.
    Oid type;
  };

  CopyIds(const sql::Copy& copy, const Request& request, std::vector<Column> columns);

  const std::vector<Column>& columns() const { return columns_; }
  std::size_t given_columns() const { return given_columns_; }
  // What the shards run. It declares a column's ids fresh if they are above its floor.
  Piece statement(std::span<const std::optional<std::int64_t>> floors) const;

 private:
  std::string text_;
  std::vector<Column> columns_;
  std::size_t given_columns_;
  std::size_t list_ = 0;              // Past the column list's parenthesis.
  std::optional<std::size_t> where_;  // Past that keyword.
};

}  // namespace shoal::planner
