#include <gtest/gtest.h>

#include "base/error.h"
#include "base/oids.h"
#include "planner/fixture.h"
#include "sql/parser.h"

namespace shoal::planner::test {
namespace {

using namespace std::string_view_literals;

std::string outcome(std::string_view text, const std::vector<Value>& parameters = {},
                    const Context& context = shop()) {
  try {
    const std::string line = describe(plan_statement(text, context), parameters);
    return line.substr(0, line.find(" +"));
  } catch (const Error& error) {
    return std::string(error.sqlstate());
  }
}

std::string repeat(std::string_view text, int times) {
  std::string result;
  for (int i = 0; i < times; ++i) result += text;
  return result;
}

TEST(Parameters, AreReadByTheirTypes) {
  const auto* plain = "select * from orders where k = $1";
  EXPECT_EQ(outcome(plain, {{"\0\5"sv, true, oid::kInt2}}), "on 1");
  EXPECT_EQ(outcome(plain, {{"6.0", false, oid::kNumeric}}), "on 2");
  EXPECT_EQ(outcome(plain, {{"6", false, 701}}), "on 0,1,2,3");
  const auto* cast = "select * from orders where k = $1::int";
  EXPECT_EQ(outcome(cast, {{"\0\0\0\7"sv, true}}), "on 3");
  EXPECT_EQ(outcome(cast, {{"6.5", false, oid::kNumeric}}), "on 3");
  EXPECT_EQ(outcome(cast, {{"6", true, oid::kVarchar}}), "on 2");
}

TEST(Encodings, NamesAndKeysAreConverted) {
  Context context = shop();
  context.client_encoding = "LATIN1";
  EXPECT_EQ(outcome("select * from \"Caf\xe9\" where k = 2", {}, context), "on 2");
  EXPECT_EQ(outcome("select * from tags where name = '\xe9'", {}, context), "on 1");
  EXPECT_EQ(outcome("select * from tags where name = U&'\\00e9'", {}, context), "on 0,1,2,3");
  context.client_encoding = "SJIS";
  EXPECT_EQ(outcome("select * from \"\x95\\\"", {}, context), "0A000");
}

TEST(Statements, AreSplitAsTheServerSplitsThem) {
  const auto* text = ";select ';'; create rule r as on insert to t do (select 1; select 2);; end";
  EXPECT_EQ(split_statements(text, shop()),
            (std::vector{"select ';'"sv,
                         " create rule r as on insert to t do (select 1; select 2)"sv, " end"sv}));
}

TEST(Passwords, AreHashedOnceForAllShards) {
  for (const char* password : {"'se''cret'", "$x$secret$x$", "U&'secret' UESCAPE '!'"}) {
    const std::string text = std::string("create role r encrypted password ") + password + " login";
    const Broadcast action = std::get<Broadcast>(plan_statement(text, shop()).action);
    EXPECT_EQ(action.home_sql, action.shard_sql);
    EXPECT_TRUE(action.home_sql->starts_with("create role r encrypted password 'SCRAM-SHA-256$"));
    EXPECT_TRUE(action.home_sql->ends_with("=' login"));
  }
}

TEST(Limits, LongListsArePlanned) {
  const std::string select = "select * from orders where ";
  EXPECT_EQ(outcome(select + "k in (" + repeat("1,", 200'000) + "2)"), "on 1,2");
  EXPECT_EQ(outcome(select + repeat("k = 1 or ", 50'000) + "k = 2"), "on 1,2");
  EXPECT_EQ(outcome(select + "(k, n) in (" + repeat("(1, 1),", 50'000) + "(2, 2))"), "on 1,2");
  EXPECT_EQ(outcome(repeat(select + "k = 1 union all ", 5000) + select + "k = 2"), "on 1,2");

  const Plan plan = plan_statement(
      "insert into items values " + repeat("(1, 0), (2, 0),", 50'000) + "(3, 0)", shop());
  EXPECT_EQ(std::get<Insert>(plan.action).route->split({}, {}, {}).pieces.size(), 3);
}

TEST(Limits, NestingIsBounded) {
  const auto statements = [](int depth) {
    return std::vector{
        "select 1" + repeat("+1", depth),
        "select " + repeat("abs(", depth) + "1" + repeat(")", depth),
        "select " + repeat("(select ", depth / 2) + "1" + repeat(")", depth / 2),
        "select from " + repeat("(select from ", depth / 2) + "plans" + repeat(") s", depth / 2),
        "select from settings" + repeat(" cross join settings", depth),
        "select 1" + repeat(" except select 1", depth),
        repeat("with c as (", depth) + "select" + repeat(") select from settings", depth)};
  };
  for (const std::string& text : statements(sql::kMaxDepth - 10)) {
    EXPECT_NE(outcome(text), "54001") << text.substr(0, 40);
  }
  for (const std::string& text : statements(20 * sql::kMaxDepth)) {
    EXPECT_EQ(outcome(text), "54001") << text.substr(0, 40);
  }
}

InsertRoute::Split split(std::string_view text, const Rows& evaluated,
                         const std::vector<Value>& parameters = {}) {
  const Plan plan = plan_statement(text, shop());
  return std::get<Insert>(plan.action).route->split(parameters, evaluated, {});
}

std::string hash_of(std::string_view key) {
  const auto hash = types::hash_key({key}, {.base_type = oid::kInt8}, types::KeyUse::store, {});
  return std::to_string(static_cast<std::int64_t>(hash.value()));
}

TEST(Inserts, TakeEvaluatedValues) {
  const auto result = split("insert into users (note) values ('x'), ('y') returning id",
                            {{"2", hash_of("2")}, {"5", hash_of("5")}});
  ASSERT_EQ(result.pieces.size(), 2);
  EXPECT_EQ(result.pieces[0].first, 1);
  EXPECT_EQ(result.pieces[0].second.sql,
            "insert into users (note, \"id\") VALUES ('y', '5') returning id");
  EXPECT_EQ(result.row_pieces, (std::vector<std::size_t>{1, 0}));

  const auto only = [](std::string_view text, const Row& row) {
    return split(text, {row}).pieces.at(0).second.sql;
  };
  EXPECT_EQ(only("insert into tickets values (1)", {std::nullopt, "7", "0"}),
            "insert into tickets OVERRIDING SYSTEM VALUE VALUES (1, '7')");
  EXPECT_EQ(
      only("insert into tickets overriding user value values (1, 9)", {std::nullopt, "7", "0"}),
      "insert into tickets OVERRIDING SYSTEM VALUE VALUES (1, '7')");
  EXPECT_EQ(only("insert into events values (1)", {std::nullopt, "7", "0"}),
            "insert into events VALUES (1, DEFAULT, '7')");
  EXPECT_EQ(only("insert into users default values;", {"7", "0"}),
            "insert into users VALUES ('7');");
  EXPECT_EQ(only("insert into tags values (lower('\\'))", {"\\", "0"}),
            "insert into tags VALUES (CASE WHEN false THEN lower('\\') ELSE $v$\\$v$ END)");
}

TEST(Inserts, PiecesKnowTheirParametersAndOrigins) {
  const std::string text = "insert into items values ($1, $2), ($3, $4) returning $5";
  const auto result = split(text, {}, {{"1"}, {"0"}, {"2"}, {"0"}, {"0"}});
  const Piece& second = result.pieces.at(1).second;
  EXPECT_EQ(second.uses_parameter, (std::vector{false, false, true, true, true}));
  const std::pair origin(second.sql.find("$4"), text.find("$4"));
  EXPECT_EQ(std::ranges::count(second.origins, origin), 1);
}

// The lifted text, and what its plan does with the statement's own literals.
std::string lifted(std::string_view text) {
  sql::Shape shape;
  EXPECT_TRUE(sql::scan_shape(text, shape));
  const std::optional<Lifted> result = lift_literals(text, shape, shop());
  if (!result) return "nothing";
  std::vector<Value> values;
  values.reserve(result->literals.size());
  for (std::size_t i = 0; i < result->literals.size(); ++i) {
    values.push_back({shape.literals[result->literals[i]].value, false, result->types[i]});
  }
  return result->sql + " => " + describe(result->plan, values);
}

TEST(Lifting, KeepsSharedReadsExact) {
  EXPECT_EQ(lifted("select 1, n = 2 from orders where k = -1 and'x'=note order by 1 limit 5"),
            "select 1, n = 2 from orders where k = -$1 and $2=note order by 1 limit 5 => on 3 "
            "+shareable");
  EXPECT_EQ(lifted("select n from items where k in (1, '2'::int) and n > int '3'"),
            "select n from items where k in ($1, $2::int) and n > int '3' => on 1,2 +shareable");
  EXPECT_EQ(lifted("select 1"), "select 1 => on 0 +shareable");
}

TEST(Lifting, TakesMoreFromOtherStatements) {
  EXPECT_EQ(lifted("update items set n = n + -5 where k = 2"),
            "update items set n = n + -$1 where k = $2 => on 2 +writes");
  EXPECT_EQ(lifted("insert into orders values (-3, 1 + 2, 0, 'x')"),
            "insert into orders values (-$1, $2 + $3, $4, $5) => whole 1");
  EXPECT_EQ(lifted("select k, 7 from items where k between 1 and 2 group by 1"),
            "select k, $1 from items where k between $2 and $3 group by 1 => on 1,2");
  EXPECT_EQ(lifted("select set_config('a.b', 'c', false)"),
            "select set_config('a.b', 'c', false) => on 0 sets:a.b");
  EXPECT_EQ(lifted("select shoal.replicate('plans')"), "nothing");
}

}  // namespace
}  // namespace shoal::planner::test
