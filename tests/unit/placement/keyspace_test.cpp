#include "placement/keyspace.h"

#include <gtest/gtest.h>

#include <random>

#include "base/oids.h"
#include "placement/directory.h"

namespace shoal::placement {
namespace {

using types::KeyFamily;

std::uint64_t hash(std::optional<std::string_view> text, KeyFamily family, Oid type) {
  return types::hash_key({text}, {family, type}, types::KeyUse::store, {}).value();
}

// Stored rows depend on these, so they can never change.
TEST(Keyspace, SlotsAreThoseThatPostgresqlComputes) {
  EXPECT_EQ(slot_of(hash("0", KeyFamily::integer, oid::kInt8)), 3690U);
  EXPECT_EQ(slot_of(hash("1", KeyFamily::integer, oid::kInt4)), 13123U);
  EXPECT_EQ(slot_of(hash("-1", KeyFamily::integer, oid::kInt2)), 14706U);
  EXPECT_EQ(slot_of(hash("42", KeyFamily::integer, oid::kInt8)), 7114U);
  EXPECT_EQ(slot_of(hash("a", KeyFamily::text, oid::kText)), 3190U);
  EXPECT_EQ(slot_of(hash("é日", KeyFamily::text, oid::kVarchar)), 13295U);
  EXPECT_EQ(slot_of(hash(std::string(32, '0'), KeyFamily::uuid, oid::kUuid)), 10291U);
  EXPECT_EQ(slot_of(hash(std::nullopt, KeyFamily::text, oid::kText)), 0U);
}

TEST(Keyspace, SingleKeysLieOnTopOfSlots) {
  Keyspace keyspace;
  keyspace.give(KeySet::parse("-0000000000000001,8000000000000005-8000000000000006,"
                              "ffffffffffffffff-"),
                2);
  keyspace.give(KeySet::parse("0000000000000001-4000000000000000"), 0);
  keyspace.give(KeySet::parse("4000000000000000-8000000000000005,"
                              "8000000000000006-ffffffffffffffff"),
                1);
  constexpr std::uint64_t kMiddle = 1ULL << 63;
  for (const std::uint64_t hash : {std::uint64_t{0}, kMiddle + 5, ~std::uint64_t{0}})
    EXPECT_EQ(keyspace.shard_of(hash), 2) << hash;
  for (const std::uint64_t hash : {kMiddle / 2, kMiddle + 4, kMiddle + 6, ~std::uint64_t{1}})
    EXPECT_EQ(keyspace.shard_of(hash), 1) << hash;
  EXPECT_EQ(keyspace.shard_of(1), 0);
  EXPECT_EQ(std::ranges::count(keyspace.owners, kDivided), 3);
}

TEST(Directory, ACopyChangesApartFromItsOriginal) {
  Directory original;
  original.assign({{.hash = 9, .shard = 1}, {.hash = 7, .shard = 1}, {.hash = ~0ULL, .shard = 2}});
  Directory copy = original;
  copy.assign({{.hash = 8, .shard = 0}, {.hash = ~0ULL, .shard = 3}});
  EXPECT_EQ(original.find(8), std::nullopt);
  EXPECT_EQ(original.find(~0ULL), 2);
  EXPECT_EQ(copy.find(8), 0);
  EXPECT_EQ(copy.find(9), 1);

  Keyspace keyspace;
  keyspace.use_directory(std::make_shared<Directory>(copy), {0, 1, 2, 3});
  EXPECT_EQ(keyspace.shards, (ShardSet{0, 1, 3}));
  EXPECT_EQ(keyspace.shard_of(~0ULL), 3);
  EXPECT_EQ(keyspace.shard_of(1234), 0);
}

TEST(Directory, FindsHashesHoweverTheyAreSpread) {
  std::mt19937_64 dice(1);
  for (const int unused_bits : {0, 9, 10, 14, 40}) {
    std::map<std::uint64_t, ShardId> wanted;
    for (int i = 0; i < 5000; ++i) {
      const std::uint64_t hash = dice() >> unused_bits;
      wanted[(i % 2 == 0 ? hash : ~hash) | 1] = static_cast<ShardId>(i % 7);
    }
    std::vector<Directory::Entry> entries;
    entries.reserve(wanted.size());
    for (const auto& [hash, shard] : wanted) entries.push_back({hash, shard});
    Directory directory;
    directory.assign(entries);
    for (const auto& [hash, shard] : wanted) {
      ASSERT_EQ(directory.find(hash), shard);
      ASSERT_EQ(directory.find(hash - 1), std::nullopt);
      ASSERT_EQ(directory.find(hash + 1), std::nullopt);
    }
  }
}

TEST(Keyspace, GivesAKeyToItsSlotsOwner) {
  Keyspace keyspace{.owners = std::vector<ShardId>(kSlots, 1)};
  keyspace.owners[7114] = 3;
  EXPECT_EQ(keyspace.shard_of(hash("42", KeyFamily::integer, oid::kInt8)), 3);
  EXPECT_EQ(keyspace.shard_of(~std::uint64_t{0}), 1);
}

}  // namespace
}  // namespace shoal::placement
