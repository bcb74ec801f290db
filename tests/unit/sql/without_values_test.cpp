#include "sql/without_values.h"

#include <gtest/gtest.h>

namespace shoal::sql {
namespace {

std::string shown(std::string_view text) {
  return without_values(text, true, 80);
}

TEST(WithoutValues, HidesEveryKindOfLiteral) {
  EXPECT_EQ(shown("select 'a''b' || E'\\'c' || $x$d$x$ || U&'e' || B'1' || -1.5e3 || $2;"),
            "select ? || ? || ? || ? || ? || -? || ?");
  EXPECT_EQ(shown("select 'one'\n 'two' /* three */, \"t 1\".c -- four"), "select ? , \"t 1\".c");
  EXPECT_EQ(without_values("select 'a\\' b'", false, 80), "select ?");
}

TEST(WithoutValues, FoldsLists) {
  EXPECT_EQ(shown("k in (1,2, 3) and j in (4)"), "k in (?, ...) and j in (?)");
  EXPECT_EQ(shown("values (1, f(2)), (3, f(4)),(5, f(6))"), "values (?, f(?)), ...");
  EXPECT_EQ(shown("values (1, 2), (3, 4), (5, a)"), "values (?, ...), ..., (?, a)");
}

TEST(WithoutValues, EndsAtAWholeToken) {
  EXPECT_EQ(without_values("select a, ééé", true, 13), "select a, ...");
}

}  // namespace
}  // namespace shoal::sql
