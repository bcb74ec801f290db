#include "mirror/net_changes.h"

#include <gtest/gtest.h>

namespace shoal::mirror {
namespace {

constexpr Cell kUnchanged{Cell::kUnchanged};

Cell cell(std::string_view text) {
  return {Cell::kText, text};
}

const NetChanges::Outcome& outcome_for(const NetChanges& net, std::string_view id) {
  return net.outcomes().at(spell_cells({cell(id)}, {0}));
}

TEST(NetChanges, KeepsTheLastOfManyUpdates) {
  NetChanges net({0});
  net.update({cell("1"), {}}, {cell("1"), cell("a")});
  net.update({cell("1"), {}}, {cell("1"), cell("b")});
  EXPECT_TRUE(outcome_for(net, "1").is_update);
  EXPECT_EQ(outcome_for(net, "1").row[1].text, "b");
  EXPECT_EQ(outcome_for(net, "1").added, 1U);
}

TEST(NetChanges, ForgetsARowThatCameAndWent) {
  NetChanges net({0});
  net.insert({cell("1")});
  net.remove({cell("1")});
  EXPECT_EQ(outcome_for(net, "1").added + outcome_for(net, "1").removed, 0U);
}

TEST(NetChanges, CarriesUnchangedValuesToANewIdentity) {
  NetChanges net({0});
  net.insert({cell("1"), cell("long")});
  net.update({cell("1"), {}}, {cell("2"), kUnchanged});
  EXPECT_EQ(outcome_for(net, "1").added, 0U);
  EXPECT_EQ(outcome_for(net, "2").row[1].text, "long");
}

TEST(NetChanges, DoesNotTakeAnotherRowsValuesAsUnchanged) {
  NetChanges net({0});
  net.remove({cell("2"), {}});
  net.update({cell("1"), {}}, {cell("2"), kUnchanged});
  net.update({cell("2"), {}}, {cell("2"), kUnchanged});
  EXPECT_FALSE(outcome_for(net, "2").is_update);
  EXPECT_EQ(outcome_for(net, "2").removed, 1U);
  EXPECT_EQ(outcome_for(net, "2").row[1].kind, Cell::kUnchanged);
}

TEST(NetChanges, CountsCopiesOfEqualRows) {
  NetChanges net({0});
  for (int i = 0; i < 3; ++i) net.update({cell("a")}, {cell("b")});
  net.remove({cell("b")});
  EXPECT_EQ(outcome_for(net, "a").removed, 3U);
  EXPECT_EQ(outcome_for(net, "b").added, 2U);
}

TEST(RowText, ReadsTheLinesThatItWrites) {
  const Tuple row{cell("a\tb\nc\\N\r\b\f\v"), {}, cell(""), cell("\\N")};
  std::string lines = lines_of(std::array{&row, &row});
  const std::vector<Tuple> read = read_lines(lines);
  ASSERT_EQ(read.size(), 2U);
  EXPECT_EQ(spell_cells(read[1], {0, 1, 2, 3}), spell_cells(row, {0, 1, 2, 3}));
}

TEST(RowText, ListsColumnsAsAnArray) {
  const Tuple first{cell("x"), cell(R"("\)"), {}}, second{cell("y"), cell("NULL"), cell("")};
  EXPECT_EQ(lists_of(std::array{&first, &second}, {1, 2}), R"({{"\"\\","NULL"},{NULL,""}})");
}

}  // namespace
}  // namespace shoal::mirror
