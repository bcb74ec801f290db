#pragma once

#include "executor/context.h"

namespace shoal::executor {

// Adds the shard's name to an error that is about the shard rather than about the statement.
void name_shard(Error& error, const catalog::Catalog& catalog, ShardId shard);

// Reads the answers of several shards as they come, so that the first failure ends the statement.
// Failing the transaction then cancels the others.
class FanOut {
 public:
  struct Answer {
    std::size_t member;  // In the group.
    wire::Message message;
  };

  FanOut(const transaction::Group& group, const catalog::Catalog& catalog)
      : group_(group), catalog_(catalog) {}

  bool busy() const;
  // Valid until the next call.
  std::optional<Answer> poll();
  std::optional<wire::Message> poll(std::size_t member) const;
  auto more() const { return group_.front()->connection->more(); }

 private:
  const transaction::Group& group_;
  const catalog::Catalog& catalog_;
  std::size_t speaking_ = 0;
};

}  // namespace shoal::executor
