// Times a point read's routing: from its text to its shard, with the plan at hand.

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <random>
#include <set>

#include "base/oids.h"
#include "placement/directory.h"
#include "planner/fixture.h"

namespace shoal {
namespace {

constexpr std::size_t kKeys = 1'000'000;
constexpr int kRounds = 9;

std::vector<std::string> point_reads(std::size_t distinct_keys) {
  std::vector<std::string> texts;
  texts.reserve(kKeys);
  for (std::size_t i = 0; i < kKeys; ++i)
    texts.push_back(fmt::format("SELECT * FROM orders WHERE k = {}", kKeys + i % distinct_keys));
  std::ranges::shuffle(texts, std::mt19937(1));
  return texts;
}

planner::Context cluster_of(ShardId shards, bool has_directory) {
  planner::Context context = planner::test::shop(shards);
  const auto catalog = std::const_pointer_cast<catalog::Catalog>(context.catalog);
  placement::Keyspace& keyspace = catalog->keyspaces.front();
  for (std::size_t slot = 0; slot < placement::kSlots; ++slot)
    keyspace.owners[slot] = static_cast<ShardId>(slot % shards);
  if (!has_directory) return context;
  std::vector<placement::Directory::Entry> entries;
  for (std::size_t key = kKeys; key < 2 * kKeys; ++key) {
    const auto hash = types::hash_key(
        {std::to_string(key)}, {types::KeyFamily::integer, oid::kInt8}, types::KeyUse::compare, {});
    entries.push_back({hash.value(), static_cast<ShardId>(key % shards)});
  }
  const auto directory = std::make_shared<placement::Directory>();
  directory->assign(std::move(entries));
  keyspace.use_directory(directory, catalog->all_shards());
  return context;
}

class Trial {
 public:
  Trial(std::string its_name, ShardId shards, bool has_directory, std::size_t distinct_keys)
      : name(std::move(its_name)), shards_(shards), texts_(point_reads(distinct_keys)) {
    sql::scan_shape(texts_.front(), shape_);
    lifted_ = planner::lift_literals(texts_.front(), shape_, cluster_of(shards, has_directory));
  }

  void run() {
    const planner::Route& route = *std::get<planner::Routed>(lifted_.value().plan.action).route;
    std::vector<bool> is_reached(shards_);
    const auto start = std::chrono::steady_clock::now();
    for (const std::string& text : texts_) {
      sql::scan_shape(text, shape_);
      const Value key{shape_.literals.front().value, false, lifted_->types.front()};
      is_reached[route.shards({&key, 1}).front()] = true;
    }
    const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
    if (std::ranges::count(is_reached, false) > 0) throw std::logic_error("a shard got no read");
    times_.insert(time.count() / kKeys);
  }

  double median() const { return *std::next(times_.begin(), kRounds / 2); }

  const std::string name;

 private:
  ShardId shards_;
  std::vector<std::string> texts_;
  sql::Shape shape_;
  std::optional<planner::Lifted> lifted_;
  std::multiset<double> times_;
};

}  // namespace
}  // namespace shoal

int main() {
  using shoal::kKeys;
  shoal::Trial trials[] = {{"4 shards", 4, false, kKeys},
                           {"256 shards", 256, false, kKeys},
                           {"A directory of a million keys", 4, true, kKeys},
                           {"The same, of which 10,000 are read", 4, true, 10'000}};
  for (int round = 0; round < shoal::kRounds; ++round) {
    for (shoal::Trial& trial : trials) trial.run();
  }
  fmt::print("| Keyspace | ns | Ratio |\n|---|--:|--:|\n");
  for (const shoal::Trial& trial : trials) {
    fmt::print("| {} | {:.0f} | {:.2f} |\n", trial.name, trial.median(),
               trial.median() / trials[0].median());
  }
}
