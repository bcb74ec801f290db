#include "executor/cursors.h"

namespace shoal::executor {

void Cursors::require_room() const {
  constexpr std::size_t kMostCursors = 10'000;
  if (by_name_.size() < kMostCursors) return;
  throw Error("54000", "cannot keep more than " + std::to_string(kMostCursors) + " cursors open")
      .hint("Close those that are no longer needed.");
}

void Cursors::add(const std::string& name, Cursor cursor) {
  cursor.transaction = transaction_.serial();
  cursor.moment = transaction_.moment();
  by_name_[name] = std::move(cursor);
}

const Cursor* Cursors::find(std::string_view name) const {
  const auto found = by_name_.find(name);
  if (found == by_name_.end()) return nullptr;
  const Cursor& cursor = found->second;
  return cursor.hold || cursor.transaction == transaction_.serial() ? &cursor : nullptr;
}

// One that a function opened is where that function ran.
ShardId Cursors::shard_of(std::string_view name) const {
  const Cursor* cursor = find(name);
  return cursor != nullptr ? cursor->shard : transaction_.participants().anchor();
}

void Cursors::remove(std::string_view name) {
  if (const auto found = by_name_.find(name); found != by_name_.end()) by_name_.erase(found);
}

void Cursors::remove_since(std::uint64_t moment) {
  std::erase_if(by_name_, [&](const auto& entry) { return entry.second.moment >= moment; });
}

void Cursors::remove_ended() {
  std::erase_if(by_name_, [this](const auto& entry) {
    return !entry.second.hold || !transaction_.participants().held().contains(entry.second.shard);
  });
}

}  // namespace shoal::executor
