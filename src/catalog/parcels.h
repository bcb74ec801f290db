#pragma once

#include <deque>
#include <string>
#include <utility>
#include <vector>

#include "base/values.h"
#include "placement/shard_id.h"

namespace shoal::catalog {

struct Parcel {
  ShardId shard;
  std::string contents;  // Empty to ask only for the shard's own errands.
};

// The parcels of errands that have yet to be delivered; see metastore/sql/errands.sql. They go
// depth first, so that few wait in the router.
class Parcels {
 public:
  bool empty() const { return stack_.empty(); }
  void call_next_on(ShardId shard) { stack_.push_back({shard, {}}); }

  Parcel take() {
    Parcel next = std::move(stack_.back());
    stack_.pop_back();
    return next;
  }

  // Takes the answer of shoal.exchange.
  void add(Rows outgoing) {
    std::vector<Parcel> next;
    for (Row& row : outgoing) {
      const int shard = std::stoi(*row.at(0));
      if (shard >= 0) {
        next.push_back({static_cast<ShardId>(shard), std::move(*row.at(1))});
      } else {  // See shoal.afterwards.
        stack_.push_front({static_cast<ShardId>(-1 - shard), std::move(*row.at(1))});
      }
    }
    stack_.insert(stack_.end(), std::move_iterator(next.rbegin()), std::move_iterator(next.rend()));
  }

 private:
  std::deque<Parcel> stack_;
};

}  // namespace shoal::catalog
