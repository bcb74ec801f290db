// Locks a page of rows across shards. Rows are found in order without locks, and then locked a few
// at a time: never more than the page still lacks. A shard checks each again as it locks it, and
// leaves out one that is skipped or has stopped matching.

#include <fmt/core.h>

#include <algorithm>

#include "executor/steps.h"

namespace shoal::executor {
namespace {

// Others who claim rows at the same time hold the first ones.
constexpr std::int64_t kSpareRows = 16;
constexpr std::int64_t kMostRows = std::int64_t{1} << 40;

class Claimant {
 public:
  Claimant(Context& context, const Portal& portal, const Survey& survey, Steps& steps,
           std::size_t input)
      : context_(context),
        portal_(portal),
        survey_(survey),
        steps_(steps),
        input_(input),
        claim_(*survey.plan.inputs[input].claim),
        columns_(survey.inputs[claim_.order]),
        locked_rows_(survey.inputs[input].begin(), survey.inputs[input].end()) {}

  Task<Fetched> run() {
    wanted_ = rows_to_lock(claim_.page, portal_);
    for (std::int64_t window = wanted_ + kSpareRows; wanted_ > 0;) {
      const std::vector<std::string> found = co_await peek(window);
      if (!co_await lock_first(found)) continue;
      if (std::ssize(found) < window) break;
      window = std::min(4 * window, 4 * kMostRows);
    }
    co_return std::move(locked_rows_);
  }

 private:
  Task<std::vector<std::string>> peek(std::int64_t window) {
    const std::string sql =
        fmt::format("{} LIMIT {}", survey_.plan.inputs[claim_.peek].sql, window);
    const std::vector<Reading> readings{whole_reading(survey_, claim_.peek, sql)};
    const Parameters parameters(portal_.bind.values, portal_.statement->description->parameters);
    steps_.rows[claim_.peek] =
        std::move((co_await fetch(context_, portal_, survey_, readings, parameters))[0]);
    std::vector<std::string> found = join_values(co_await steps_.run(claim_.order));
    // Past the window, some shard may have rows that come earlier.
    found.resize(std::min(found.size(), static_cast<std::size_t>(window)));
    co_return found;
  }

  // False if a row that it missed may have moved, and must be looked for again.
  Task<bool> lock_first(const std::vector<std::string>& found) {
    for (auto next = found.begin(); next != found.end() && wanted_ > 0;) {
      std::vector<std::string_view> batch;
      for (; next != found.end() && std::ssize(batch) < wanted_; ++next) {
        if (!missed_.contains(*next) && !locked_.contains(*next)) batch.emplace_back(*next);
      }
      if (batch.empty()) break;
      const std::size_t misses = missed_.size();
      Fetched& candidates = steps_.rows[claim_.order] = Fetched(columns_.begin(), columns_.end());
      for (std::string_view values : batch) {
        for (Array& column : candidates) column.add(pop_value(values));
      }
      Fetched rows = co_await steps_.run(input_);
      for (std::string& identity : join_values(std::span(rows).last(columns_.size())))
        locked_.insert(std::move(identity));
      for (const std::string_view identity : batch) {
        if (locked_.contains(identity)) {
          --wanted_;
        } else {
          missed_.emplace(identity);
        }
      }
      for (std::size_t i = 0; i < rows.size(); ++i) locked_rows_[i].append(std::move(rows[i]));
      if (claim_.by_place && missed_.size() > misses) co_return false;
    }
    co_return true;
  }

  Context& context_;
  const Portal& portal_;
  const Survey& survey_;
  Steps& steps_;
  std::size_t input_;
  const gather::Claim& claim_;
  const ShippedColumns& columns_;
  std::int64_t wanted_ = 0;
  ValueSet locked_, missed_;
  Fetched locked_rows_;
};

}  // namespace

std::int64_t rows_to_lock(const gather::Page& page, const Portal& portal) {
  const auto count = planner::to_count(page.count, portal.bind.values, kMostRows);
  const auto offset = planner::to_count(page.offset, portal.bind.values, 0);
  if (!count || !offset) {
    throw unsupported("cannot lock rows across shards under this LIMIT or OFFSET",
                      "Give whole numbers that are not negative.");
  }
  return *count == 0 ? 0 : std::min(*count, kMostRows) + std::min(*offset, kMostRows);
}

std::vector<std::string> join_values(std::span<const Array> columns) {
  std::vector<std::string> rows(columns.back().size());
  for (const Array& column : columns) {
    std::size_t row = 0;
    column.for_each([&](std::string_view value) { rows[row++] += value; });
  }
  return rows;
}

Task<Fetched> claim(Context& context, const Portal& portal, const Survey& survey, Steps& steps,
                    std::size_t input) {
  co_return co_await Claimant(context, portal, survey, steps, input).run();
}

}  // namespace shoal::executor
