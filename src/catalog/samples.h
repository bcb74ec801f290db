#pragma once

#include <boost/container/small_vector.hpp>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "base/values.h"
#include "placement/shard_id.h"

// Samples of clients' statements, on their way from the data path to shoal.hot_keys.
namespace shoal::catalog {

// The first column of a shard key. Both strings are bytes, cut off at `kLongest`.
struct NamedKey {
  static constexpr std::size_t kLongest = 256;

  Oid table = 0;
  std::string keyspace;
  std::string locator;
  std::string value;  // As a range keyspace's locator. Empty for a geo key, which must not travel.
  bool is_cut = false;

  auto operator<=>(const NamedKey&) const = default;
};

struct Sample {
  double weight = 1;  // How many statements it stands for.
  bool writes = false;
  ShardSet shards;
  Oid table = 0;  // The first sharded one, unless it has no key and needs all shards.
  std::string keyspace;
  boost::container::small_vector<NamedKey, 1> keys;  // A few of them, if there are many.
  double key_weight = 0;                             // Each one's part of the load.
  std::string inserted;   // The first row's key, if it goes into a range keyspace.
  std::string role;       // These two only if it used several shards.
  std::string statement;  // Without its values, in the database's encoding.
};
using Samples = std::vector<Sample>;  // One thread's, in order.

// Any thread may call. It drops what nobody has collected in time.
class SampleInbox {
 public:
  void deliver(Samples samples) {
    const std::scoped_lock lock(mutex_);
    if (held_ > kCapacity) return;
    held_ += samples.size();
    batches_.push_back(std::move(samples));
  }

  std::vector<Samples> collect() {
    const std::scoped_lock lock(mutex_);
    held_ = 0;
    return std::exchange(batches_, {});
  }

 private:
  static constexpr std::size_t kCapacity = 1 << 17;

  std::mutex mutex_;
  std::vector<Samples> batches_;
  std::size_t held_ = 0;
};

}  // namespace shoal::catalog
