#include "executor/job_ddl.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "executor/portal.h"
#include "transaction/errands.h"

namespace shoal::executor {
namespace {

Task<> call_on_tables(Context& context, transaction::Participant& member, std::string sql) {
  member.wrote = transaction::Participant::Wrote::yes;
  co_await member.connection->query(sql, {context.participants().cluster().control().secret()});
  if (transaction::has_errands(context.participants()))
    co_await transaction::carry_errands(context.participants());
}

}  // namespace

bool may_meet_spares(const Portal& portal, const planner::Broadcast& ddl) {
  return !ddl.reshaped_sql.empty() && portal.catalog().has_spares;
}

Task<> begin_table_change(Context& context, const planner::Broadcast& ddl) {
  if (ddl.reshaped_sql.empty()) co_return;
  co_await call_on_tables(context, *co_await context.participants().join(kHomeShard),
                          fmt::format("SELECT shoal.begin_table_change($1, {})", ddl.reshaped_sql));
}

bool blames_rows(const Error& error) {
  constexpr std::array<std::string_view, 8> kClasses{"0A", "22", "23", "2F",
                                                     "38", "39", "54", "P0"};
  return std::ranges::count(kClasses, error.sqlstate().substr(0, 2)) > 0;
}

Task<> drop_spare_rows(Context& context, const planner::Broadcast& ddl,
                       const transaction::Group& all, bool locks) {
  for (transaction::Participant* member : all) {
    co_await call_on_tables(
        context, *member,
        fmt::format("SELECT shoal.drop_spare_rows($1, {}, {})", ddl.reshaped_sql, locks));
  }
}

}  // namespace shoal::executor
