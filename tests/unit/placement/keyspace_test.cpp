#include "placement/keyspace.h"

#include <gtest/gtest.h>

#include "base/oids.h"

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

TEST(Keyspace, GivesAKeyToItsSlotsOwner) {
  Keyspace keyspace{.owners = std::vector<ShardId>(kSlots, 1)};
  keyspace.owners[7114] = 3;
  EXPECT_EQ(keyspace.shard_of(hash("42", KeyFamily::integer, oid::kInt8)), 3);
  EXPECT_EQ(keyspace.shard_of(~std::uint64_t{0}), 1);
}

}  // namespace
}  // namespace shoal::placement
