#include "transaction/tally.h"

#include <gtest/gtest.h>

namespace shoal::transaction {
namespace {

// As shoal.read_tallies gives it, for a shard that has one commit with `peer`.
Bracket bracket_of(ShardId shard, std::size_t peer, char mark) {
  std::string block(6 + 128, '\0');
  block[1] = static_cast<char>(peer / 16);
  block[6 + 8 * (peer % 16)] = mark;
  Bracket bracket(shard);
  bracket.take(block);
  return bracket;
}

TEST(Tally, ComparesShardsOfAnyBlocks) {
  EXPECT_TRUE(is_one_cut(std::array{bracket_of(3, 200, 'a'), bracket_of(200, 3, 'a')}));
  EXPECT_FALSE(is_one_cut(std::array{bracket_of(3, 200, 'a'), bracket_of(200, 3, 'b')}));
  EXPECT_FALSE(is_one_cut(std::array{bracket_of(3, 200, 'a'), bracket_of(200, 19, 'a')}));
  EXPECT_TRUE(is_one_cut(std::array{bracket_of(3, 201, 'a'), bracket_of(200, 19, 'b')}));
}

}  // namespace
}  // namespace shoal::transaction
