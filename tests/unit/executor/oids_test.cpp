#include "executor/oids.h"

#include <gtest/gtest.h>

#include "base/bytes.h"

namespace shoal::executor {
namespace {

using Kind = catalog::Type::Kind;
using Direction = OidTranslator::Direction;

constexpr Oid kMood = 20'000, kPair = 20'001, kPairs = 20'002, kShift = 500;

catalog::Catalog two_shards() {
  catalog::Catalog catalog;
  catalog.shards.resize(2);
  for (const Oid home : {kMood, kPair, kPairs}) {
    catalog.shards[1].types_from_home[home] = home + kShift;
    catalog.shards[1].types_to_home[home + kShift] = home;
  }
  catalog.types[kPair] = {Kind::composite};
  catalog.types[kPairs] = {Kind::array, kPair};
  return catalog;
}

// An array of a NULL and a record, whose integer field happens to look like an OID.
std::string pairs(Oid shift) {
  std::string bytes;
  for (const Oid word : {1U, 1U, kPair + shift, 2U, 1U, UINT32_MAX, 24U, 2U, kMood + shift,
                         UINT32_MAX, 23U, 4U, kMood}) {
    append_big(bytes, word);
  }
  return bytes;
}

TEST(OidTranslator, RewritesNestedValuesBothWays) {
  const auto catalog = two_shards();
  auto bytes = pairs(0);
  OidTranslator(catalog, 1, Direction::from_home).value(bytes, kPairs);
  EXPECT_EQ(bytes, pairs(kShift));
  OidTranslator(catalog, 1, Direction::to_home).value(bytes, kPairs);
  EXPECT_EQ(bytes, pairs(0));
}

TEST(OidTranslator, StaysWithinATruncatedValue) {
  const auto catalog = two_shards();
  const auto original = pairs(0);
  for (std::size_t size = 0; size < original.size(); ++size) {
    auto bytes = original;
    OidTranslator(catalog, 1, Direction::from_home).value(std::span(bytes).first(size), kPairs);
    EXPECT_EQ(bytes.substr(size), original.substr(size));
  }
}

}  // namespace
}  // namespace shoal::executor
