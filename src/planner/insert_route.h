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
    drawn,      // The router draws an id.
  };

  // A place in each row. Those after the client's items are for columns that it left out.
  struct Slot {
    std::string name_sql;     // Only for a column that is added to the client's list.
    std::string default_sql;  // Only where a cell is defaulted.
    bool evaluated = false;   // In some row.
    std::size_t draw = 0;     // Only where a cell is drawn.
    const catalog::Column* column = nullptr;
    std::optional<std::size_t> key_place;
  };

  struct Parts {
    InsertText source;
    const catalog::Relation* table = nullptr;
    const placement::Keyspace* keyspace = nullptr;
    types::Encodings encodings;
    std::size_t width = 0;  // The client's items in a row.
    std::vector<Slot> slots;
    std::vector<Cell> cells;  // Row by row, one for each slot.
    // By column of the key; absent for one that is always NULL.
    std::vector<std::optional<std::size_t>> key_slots;
    // Row by row, one for each of those; absent where its cell is not copied.
    std::vector<std::optional<Constant>> keys;
    std::vector<Draw> draws;
    bool checks_ids = false;  // Only ids that are not fresh can leave errands.
    bool overrides_identity = false;
    // Only the sub-key is evaluated, and any shard could do that for a key that is not salted.
    bool evaluates_for_salt = false;
    enum class Order {
      any,      // Nothing is returned.
      by_row,   // Each row returns exactly one.
      in_runs,  // Some rows may return nothing.
    } order = Order::any;
  };

  explicit SplitInsert(Parts parts);

  const Parts& parts() const { return parts_; }
  // The first column of a row's key, as a range keyspace would locate it.
  std::optional<types::Estimate> key_of(std::size_t row, Values parameters, const Rows& evaluated,
                                        const Drawn& drawn) const;

  std::size_t rows() const override { return parts_.keys.size() / parts_.key_slots.size(); }
  std::optional<ShardId> whole(Values parameters) const override;
  std::optional<Piece> evaluation(Values parameters) const override;
  bool list_waves(Values parameters, placement::WaveList& to) const override;
  Split split(Values parameters, const Rows& evaluated, const Drawn& drawn) const override;
  const std::vector<Draw>& draws() const override { return parts_.draws; }
  bool checks(const Drawn& drawn) const override;
  const Piece* with_id_parameters() const override { return numbered_ ? &*numbered_ : nullptr; }
  std::optional<ShardId> only_shard(Values parameters, const Drawn& drawn) const override;

 private:
  Cell cell(std::size_t row, std::size_t slot) const {
    return parts_.cells[row * parts_.slots.size() + slot];
  }
  sql::Span item(std::size_t row, std::size_t slot) const {
    return parts_.source.items[row * parts_.width + slot];
  }
  // What is known of a row's key besides the statement's constants.
  struct Found {
    const Drawn* drawn = nullptr;
    const Row* evaluated = nullptr;
  };
  std::optional<std::uint64_t> hash_of(std::size_t row, std::size_t place, Values parameters,
                                       Found found) const;
  std::optional<std::uint64_t> hashed_point(std::size_t row, Values parameters, Found found) const;
  bool needs_locating(std::size_t row, Values parameters) const;
  std::optional<std::uint64_t> known_point(std::size_t row, Values parameters) const;
  std::optional<ShardId> known_shard(std::size_t row, Values parameters) const;
  std::optional<ShardId> known_shard(std::size_t row, Values parameters, const Drawn& drawn) const;
  ShardId evaluated_shard(std::size_t row, Values parameters, const Drawn& drawn,
                          const Row& evaluated) const;
  bool draws_key(std::size_t row, std::size_t place = 0) const {
    return parts_.key_slots[place] && cell(row, *parts_.key_slots[place]) == Cell::drawn;
  }
  std::uint64_t drawn_point(std::size_t row, std::size_t place, const Drawn& drawn) const;
  std::size_t id_number(std::size_t row, std::size_t slot) const {
    return id_numbers_[row * parts_.slots.size() + slot];
  }
  std::string id_sql(std::size_t row, std::size_t slot, const Drawn* drawn) const;
  std::string evaluated_sql(std::size_t column) const;
  std::string evaluated_locator_sql() const;
  void add_evaluated_row(std::size_t row, Values parameters, PieceBuilder& query) const;
  // Without `drawn`, ids are parameters.
  Piece piece(const std::vector<std::size_t>& members, const Rows& evaluated,
              const Drawn* drawn) const;
  void add_row(std::size_t row, const Rows& evaluated, const Drawn* drawn,
               PieceBuilder& builder) const;

  Parts parts_;
  std::vector<std::size_t> evaluated_slots_;  // The evaluation's columns, before the locator's.
  std::vector<std::size_t> id_numbers_;       // By cell, its place in its draw.
  std::optional<Piece> numbered_;
  bool evaluates_ = false;
};

}  // namespace shoal::planner
