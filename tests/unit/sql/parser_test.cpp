#include "sql/parser.h"

#include <gtest/gtest.h>

#include "base/error.h"

namespace shoal::sql {
namespace {

Error error_of(std::string_view text, const Dialect& dialect = {}) {
  try {
    parse(text, dialect);
  } catch (const Error& error) {
    return error;
  }
  return {"00000", ""};
}

int count_marks(const Query& query);

int count_marks(const Expr& expr) {
  int count = expr.kind == ExprKind::call && expr.text == "mark" ? 1 : 0;
  for_each_operand(expr, [&count](const Expr& operand) { count += count_marks(operand); });
  return count + (expr.query ? count_marks(*expr.query) : 0);
}

int count_marks(const Query& query) {
  int count = 0;
  for_each_clause(query, [&count](const Expr& expr, Clause) { count += count_marks(expr); });
  return count;
}

TEST(Parser, ReportsSyntaxErrorsByCharacter) {
  const Error error = error_of("select 'éé' from from");
  EXPECT_EQ(error.sqlstate(), "42601");
  EXPECT_STREQ(error.what(), "syntax error at or near \"from\"");
  EXPECT_EQ(error.get('P'), "18");
  EXPECT_EQ(error_of("select '\xe9\xe9' from from", {"LATIN1"}).get('P'), "18");
  EXPECT_EQ(error_of("select 1; select 2").sqlstate(), "42601");
}

TEST(Parser, FollowsTheDialect) {
  EXPECT_EQ(find_statements("select '\\'; select '\\'", {}).size(), 2);
  EXPECT_EQ(find_statements("select '\\'; select \\''", {"UTF8", false}).size(), 1);
  EXPECT_EQ(find_statements("select E'\x95\\'; select 1", {"SJIS"}).size(), 2);
}

TEST(Parser, KeepsCallsWhereverTheyAre) {
  for (std::string text : {
           "select distinct on (@) @ from t tablesample system (@) repeatable (@) join f(@) on @ "
           "where @ group by rollup (@), @ having @ window w as (partition by @ order by @ rows "
           "between @ preceding and @ following) order by @ limit @ offset @",
           "select case @ when @ then @ else @ end, coalesce(@), greatest(@), nullif(@, @), "
           "(@)[@:@].x, array[@], row(@), @ is true, @ collate \"C\", f(a => @), grouping(@), "
           "@ like @ escape @, @ not between @ and @, @ > all (select @), array(select @)",
           "select f(@ order by @) filter (where @), g() within group (order by @), "
           "h() over (partition by @ order by @), xmlelement(name a, xmlattributes(@ as b), @), "
           "xmlserialize(content @ as text), @ at time zone @, extract(day from @)",
           "select from xmltable(xmlnamespaces(@ as x), (@) passing (@) columns a int path @ "
           "default "
           "@), rows from (f(@), g(@)), lateral (values (@) union select @ union select @) v",
           "with c as (delete from t using f(@) where @ returning @) insert into t (a[@]) values "
           "(@) "
           "on conflict ((@)) where @ do update set a[@] = @ where @ returning @",
           "update t set (a, b) = (select @, @), (c, d) = (@, @) from (select @) s where @",
           "merge into t using f(@) on @ when matched and @ then update set a = @ "
           "when not matched and @ then insert (a[@]) values (@)",
       }) {
    int marks = 0;
    for (std::size_t at = 0; (at = text.find('@')) != std::string::npos; ++marks) {
      text.replace(at, 1, "mark()");
    }
    EXPECT_EQ(count_marks(std::get<Query>(parse(text, {}).value().body)), marks) << text;
  }
}

}  // namespace
}  // namespace shoal::sql
