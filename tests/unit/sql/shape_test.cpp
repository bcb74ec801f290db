#include "sql/shape.h"

#include <gtest/gtest.h>

#include <random>

#include "sql/lexer.h"
#include "sql/parser.h"

namespace shoal::sql {
namespace {

using Texts = std::vector<std::string>;

Texts tokens(std::string_view text, bool standard_strings = true) {
  Texts result;
  Lexer lexer(text, standard_strings);
  for (Token token = lexer.next(); token.kind != TokenKind::end; token = lexer.next()) {
    result.emplace_back(token.text);
  }
  return result;
}

std::string key_of(std::string_view text) {
  Shape shape;
  EXPECT_TRUE(scan_shape(text, shape)) << text;
  return shape.key;
}

TEST(Lexer, FindsTokenBoundaries) {
  EXPECT_EQ(tokens("a$1 /* x /* y */ */ \"b\"\"c\"--z\n$2 1.5e-3 .5"),
            (Texts{"a$1", "\"b\"\"c\"", "$2", "1.5e-3", ".5"}));
  EXPECT_EQ(tokens("E'\\'' $a$ $$ $a$ U&'x' 'a' -- c\n 'b' 'c'"),
            (Texts{"E'\\''", "$a$ $$ $a$", "U&'x'", "'a' -- c\n 'b'", "'c'"}));
  EXPECT_EQ(tokens("'\\' x '"), (Texts{"'\\'", "x", "'"}));
  EXPECT_EQ(tokens("'\\' x '", false), (Texts{"'\\' x '"}));
}

TEST(Shape, KeysDifferByTypeButNotByValue) {
  EXPECT_EQ(key_of("select 1, 'a' /* x */"), key_of("select 2147483647, 'b''c' /* y */;"));
  EXPECT_NE(key_of("select 1"), key_of("select 2147483648"));
  EXPECT_NE(key_of("select 9223372036854775807"), key_of("select 9223372036854775808"));
  EXPECT_NE(key_of("select 1"), key_of("select 1.0"));
  EXPECT_NE(key_of("select 1"), key_of("select '1'"));
  EXPECT_NE(key_of("select a1, \"1\""), key_of("select a2, \"2\""));
}

TEST(Shape, DeclinesWhatItIsNotSureOf) {
  Shape shape;
  for (const char* text :
       {"", "begin", "select $1", "select 1; select 2", "select 'a", "select E'a'", "select $$a$$",
        "select 'a'\n'b'", "select 0x10", "select /* a", "select \x01", "select \"a", "select é"}) {
    EXPECT_FALSE(scan_shape(text, shape)) << text;
  }
}

TEST(Shape, LiteralsAgreeWithTheParser) {
  const Texts literals = {"1",    "20",   "1.",     ".5",    "1e3",  "2.5E-2", "3000000000", "''",
                          "''''", "'\\'", "'a''b'", "'--x'", "'/*'", "'\"'",   "'é;$1'"};
  const Texts others = {"a1", "\"'\"", "\"1\"\"2\"", "e", "x", "b$1"};
  const Texts gaps = {"", " ", "\n", "/* ' /* 1 */ */", "-- '1\n"};
  std::mt19937 random(1);
  const auto pick = [&random](const Texts& from) { return from[random() % from.size()]; };
  Shape shape;
  for (int round = 0; round < 2000; ++round) {
    std::string text = "select a";
    for (auto count = random() % 8; count > 0; --count) {
      text += "," + pick(gaps) + pick(random() % 3 == 0 ? others : literals) + pick(gaps);
    }
    ASSERT_TRUE(scan_shape(text, shape)) << text;
    const Statement statement = parse(text, {}).value();
    std::vector<std::pair<int, std::string>> parsed;
    std::vector<std::pair<int, std::string>> scanned;
    for (const Target& output : std::get<Query>(statement.body).outputs) {
      const Expr& value = output.value;
      if (value.kind != ExprKind::column) parsed.emplace_back(value.location, value.text);
    }
    scanned.reserve(shape.literals.size());
    for (const Literal& found : shape.literals) scanned.emplace_back(found.begin, found.value);
    ASSERT_EQ(scanned, parsed) << text;
  }
}

}  // namespace
}  // namespace shoal::sql
