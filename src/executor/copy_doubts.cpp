#include "executor/copy_doubts.h"

#include <fmt/core.h>

#include "base/text.h"
#include "planner/key_sql.h"

namespace shoal::executor {
namespace {

std::string array_of_texts(const copy::Doubts& doubts) {
  std::string array;
  for (const auto& [text, answer] : doubts) {
    array += array.empty() ? "{\"" : ",\"";
    for (const char c : text) array.append(c == '"' || c == '\\' ? 1 : 0, '\\') += c;
    array += '"';
  }
  return array + "}";
}

}  // namespace

Task<> settle_doubts(Context& context, const copy::Layout& layout, copy::Splitter& splitter) {
  const catalog::Snapshot catalog = context.participants().catalog();
  const backend::Lease home = co_await context.account.borrow(
      context.borrower, catalog->shards[kHomeShard], {.profile = context.transaction.profile()});
  for (std::size_t place = 0; place < layout.key.size(); ++place) {
    copy::Doubts& doubts = splitter.doubts()[place];
    if (doubts.empty()) continue;
    const std::string sql = fmt::format("SELECT shoal.read_moments(NULL{}, $1)",
                                        planner::key_cast(layout.key[place].type));
    const std::string texts = array_of_texts(doubts);
    const Rows answers = co_await home->query(sql, {texts});
    std::size_t row = 0;
    for (auto& [text, answer] : doubts) answer = from_hex(answers.at(row++).at(0).value_or(""));
  }
  splitter.release();
}

}  // namespace shoal::executor
