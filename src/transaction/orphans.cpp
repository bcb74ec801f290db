#include "transaction/orphans.h"

namespace shoal::transaction {

bool Orphans::hear(Participants& participants) {
  bool has_new_child = false;
  for (auto& [shard, member] : participants.held()) {
    for (const std::string& news : std::exchange(member.connection->orphan_news, {})) {
      // Its check then comes first, while the other shards can still say where its parent is.
      member.connection->defers_errands = true;
      keys.insert(news.substr(0, news.find(' ')));
      are_unchecked |= news.ends_with(" replica");
      has_new_child |= news.ends_with(" child");
    }
  }
  return has_new_child;
}

Error misled_by_orphan() {
  return unsupported(
      "cannot commit a row whose trigger or policy ran before it had a parent with its shard key",
      "Write the parent first, with the same shard key as the row.");
}

}  // namespace shoal::transaction
