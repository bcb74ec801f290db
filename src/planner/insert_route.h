#pragma once

#include <optional>
#include <string>
#include <vector>

#include "planner/insert_text.h"

namespace shoal::planner {

// Splits the rows of INSERT ... VALUES by key, after the home shard has computed what the router
// cannot.
class SplitInsert final : public InsertRoute {
 public:
  // What becomes of one item of a row.
  enum class Cell : char {
    copied,
    computed,   // The home shard evaluates the client's expression.
    defaulted,  // The home shard evaluates the column's default.
  };

  // A place in each row. Those after the client's items are for columns that it left out.
  struct Slot {
    std::string name_sql;     // Only for a column that is added to the client's list.
    std::string default_sql;  // Only where a cell is defaulted.
    bool evaluated = false;   // In some row.
  };

  struct Parts {
    InsertText source;
    const catalog::Relation* table = nullptr;
    const placement::Keyspace* keyspace = nullptr;
    types::Encodings encodings;
    std::size_t width = 0;  // The client's items in a row.
    std::vector<Slot> slots;
    std::vector<Cell> cells;                    // Row by row, one for each slot.
    std::optional<std::size_t> key_slot;        // Absent if the key is always NULL.
    std::vector<std::optional<Constant>> keys;  // By row; absent where its cell is not copied.
    bool overrides_identity = false;
    enum class Order {
      any,      // Nothing is returned.
      by_row,   // Each row returns exactly one.
      in_runs,  // Some rows may return nothing.
    } order = Order::any;
    std::optional<KeyRoute> assignments;  // Checks those of ON CONFLICT.
  };

  explicit SplitInsert(Parts parts);

  std::optional<ShardId> whole(Values parameters) const override;
  std::optional<Piece> evaluation(Values parameters) const override;
  Split split(Values parameters, const Rows& evaluated) const override;

 private:
  std::size_t rows() const { return parts_.keys.size(); }
  Cell cell(std::size_t row, std::size_t slot) const {
    return parts_.cells[row * parts_.slots.size() + slot];
  }
  sql::Span item(std::size_t row, std::size_t slot) const {
    return parts_.source.items[row * parts_.width + slot];
  }
  std::optional<ShardId> known_shard(std::size_t row, Values parameters) const;
  void add_evaluated_row(std::size_t row, Values parameters, PieceBuilder& query) const;
  Piece piece(const std::vector<std::size_t>& members, const Rows& evaluated) const;
  void add_row(std::size_t row, const Rows& evaluated, PieceBuilder& builder) const;

  Parts parts_;
  std::vector<std::size_t> evaluated_slots_;  // The evaluation's columns; the hash follows them.
  bool rewrites_ = false;
};

}  // namespace shoal::planner
