#pragma once

#include "base/string_map.h"
#include "mirror/row_text.h"

namespace shoal::mirror {

// What a run of changes to one table comes to. Rows are told apart by their `identity` columns; if
// those are all of them, a row may have several copies.
class NetChanges {
 public:
  struct Outcome {
    // Its identity, and its last values if it is added. Some may still be Cell::kUnchanged.
    Tuple row;
    std::size_t removed = 0;  // Copies that were there before the run.
    std::size_t added = 0;
    bool is_update = false;  // One row, whose identity never changed.
  };

  explicit NetChanges(ColumnNumbers identity) : identity_(std::move(identity)) {}

  void insert(const Tuple& row);
  void remove(const Tuple& row);
  void update(const Tuple& before, Tuple after);

  const StringMap<Outcome>& outcomes() const { return outcomes_; }

 private:
  Outcome& outcome_of(const Tuple& row) { return outcomes_[spell_cells(row, identity_)]; }

  ColumnNumbers identity_;
  StringMap<Outcome> outcomes_;
};

// Gives the values that an update left out, where `before` has them.
void fill_unchanged(Tuple& after, const Tuple& before);

}  // namespace shoal::mirror
