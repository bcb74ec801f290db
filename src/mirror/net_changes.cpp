#include "mirror/net_changes.h"

namespace shoal::mirror {

void fill_unchanged(Tuple& after, const Tuple& before) {
  for (std::size_t i = 0; i < std::min(after.size(), before.size()); ++i) {
    if (after[i].kind == Cell::kUnchanged && before[i].kind == Cell::kText) after[i] = before[i];
  }
}

void NetChanges::insert(const Tuple& row) {
  Outcome& outcome = outcome_of(row);
  outcome.row = row;
  ++outcome.added;
  outcome.is_update = false;
}

void NetChanges::remove(const Tuple& row) {
  Outcome& outcome = outcome_of(row);
  if (outcome.added > 0) {
    --outcome.added;
  } else {
    outcome.row = row;
    ++outcome.removed;
  }
  outcome.is_update = false;
}

void NetChanges::update(const Tuple& before, Tuple after) {
  const std::string identity = spell_cells(before, identity_);
  Outcome& outcome = outcomes_[identity];
  if (outcome.added > 0) fill_unchanged(after, outcome.row);
  if (spell_cells(after, identity_) != identity) {
    remove(before);
    insert(after);
    return;
  }
  if (outcome.added == 0) {
    outcome.is_update = outcome.removed == 0;
    ++outcome.removed;
    ++outcome.added;
  }
  outcome.row = std::move(after);
}

}  // namespace shoal::mirror
