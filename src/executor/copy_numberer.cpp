#include "executor/copy_numberer.h"

#include <fmt/core.h>

#include <utility>

#include "base/oids.h"
#include "executor/position.h"

namespace shoal::executor {
namespace {

constexpr std::size_t kBytesPerDraw = 128 * 1024;

std::vector<std::string> names_of(const planner::CopyIds& ids) {
  std::vector<std::string> names;
  for (const auto& column : ids.columns()) names.push_back(column.name);
  return names;
}

template <typename Integer>
std::string binary_id(std::int64_t id, std::string_view type) {
  if (!std::in_range<Integer>(id)) throw Error("22003", fmt::format("{} out of range", type));
  std::string bytes;
  append_big(bytes, static_cast<Integer>(id));
  return bytes;
}

std::string id_field(std::int64_t id, Oid type, const copy::Syntax& syntax) {
  if (syntax.format != copy::Format::binary) {
    const std::string text = std::to_string(id);
    return text == syntax.null ? " " + text : text;
  }
  if (type == oid::kInt2) return binary_id<std::int16_t>(id, "smallint");
  if (type == oid::kInt4) return binary_id<std::int32_t>(id, "integer");
  return binary_id<std::int64_t>(id, "bigint");
}

}  // namespace

CopyNumberer::CopyNumberer(Context& context, const Portal& portal, const planner::CopyIn& plan)
    : context_(context),
      portal_(portal),
      plan_(plan),
      draws_within_(!may_draw_apart(context)),
      widener_(plan.layout, names_of(*plan.ids), {}) {}

Task<std::string_view> CopyNumberer::start() {
  for (const auto& column : plan_.ids->columns()) {
    floors_.emplace_back();
    if (!draws_within_) floors_.back() = (co_await draw_apart(context_, column.source, 0)).floor;
  }
  statement_ = plan_.ids->statement(floors_);
  co_return statement_.sql;
}

std::string CopyNumberer::without_ids(std::string_view response) const {
  const std::size_t count = plan_.ids->given_columns();
  std::string body(response.substr(0, 1));
  append_big(body, static_cast<std::uint16_t>(count));
  return body.append(response.substr(body.size(), 2 * count));
}

bool CopyNumberer::take(std::string_view bytes, bool last) {
  widener_.take(bytes, last);
  return last || widener_.waiting_bytes() >= kBytesPerDraw;
}

Task<std::string_view> CopyNumberer::number() {
  std::vector<std::vector<catalog::Id>> drawn;
  const auto& columns = plan_.ids->columns();
  const std::size_t count = widener_.waiting_rows();
  for (std::size_t i = 0; i < columns.size() && count > 0; ++i)
    drawn.push_back(co_await draw(i, count));
  co_return widener_.give([&](std::size_t row, std::size_t column) {
    return id_field(drawn[column][row].value, columns[column].type, plan_.layout);
  });
}

Task<std::vector<catalog::Id>> CopyNumberer::draw(std::size_t column, std::size_t count) {
  const catalog::IdSource& source = plan_.ids->columns()[column].source;
  if (draws_within_) co_return (co_await draw_within(context_, portal_, source, count)).list;
  backend::Ids ids = co_await draw_apart(context_, source, count);
  for (const catalog::Id& id : ids.list) {
    if (id.fresh || !floors_[column] || id.value <= *floors_[column]) continue;
    throw Error("40001", "could not go on: the sequence was set back during the COPY")
        .hint("Run the COPY again.");
  }
  co_return std::move(ids.list);
}

void CopyNumberer::restore(Error& error) const {
  restore_position(error, statement_, portal_.text(),
                   context_.transaction.profile()->get("client_encoding"));
  // The context may show the line, as in: COPY t, line 3: "..."
  std::string where(error.get('W'));
  const std::size_t line = where.find(", line ");
  const std::size_t begin = where.find_first_not_of("0123456789", line + 7);
  if (line == std::string::npos || begin == std::string::npos ||
      where.compare(begin, 3, ": \"") != 0)
    return;
  for (std::size_t i = 0; i < floors_.size(); ++i) {
    const std::size_t end = where.find(plan_.layout.delimiter, begin + 3);
    if (end != std::string::npos) where.erase(begin + 3, end - begin - 2);
  }
  error.set('W', where);
}

}  // namespace shoal::executor
