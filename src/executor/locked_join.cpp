// Locks the rows behind one page of a gathered join. A lock also reads its row again. If that has
// changed, all tables are gathered anew, as if the statement had begun a little later. What is
// locked cannot change twice, so this ends.

#include <algorithm>

#include "executor/steps.h"

namespace shoal::executor {
namespace {

class JoinLocker {
 public:
  JoinLocker(const Portal& portal, const Survey& survey, Steps& steps, std::size_t input)
      : survey_(survey),
        steps_(steps),
        input_(input),
        join_(*survey.plan.inputs[input].locked_join),
        wanted_(static_cast<std::size_t>(rows_to_lock(join_.page, portal))),
        known_(join_.tables.size()) {}

  // False if the gathered rows have proved stale.
  Task<bool> run() {
    joined_ = co_await steps_.run(input_);
    std::vector<std::size_t> page;
    std::vector<Versions> versions;
    versions.reserve(join_.tables.size());
    for (const gather::LockedJoin::Table& table : join_.tables)
      versions.push_back(versions_in(std::span(joined_).subspan(table.first_column), table));

    for (std::size_t next = 0; next < joined_.front().size() && page.size() < wanted_;) {
      std::vector<std::size_t> batch;
      for (; next < joined_.front().size() && page.size() + batch.size() < wanted_; ++next)
        batch.push_back(next);
      for (std::size_t table = 0; table < versions.size(); ++table) {
        if (!co_await lock(table, versions[table], batch)) co_return false;
        std::erase_if(batch, [&](std::size_t row) {
          return !known_[table].held.contains(versions[table].keys[row]);
        });
      }
      page.insert(page.end(), batch.begin(), batch.end());
    }
    steps_.rows[input_] = only(page);
    co_return true;
  }

 private:
  // Of one table, by row.
  struct Versions {
    std::vector<std::string> keys;
    std::vector<std::string> values;  // With the key.
  };
  struct Known {
    ValueSet held;    // By key.
    ValueSet missed;  // By values: skipped, gone, or hidden by a policy.
  };

  Versions versions_in(std::span<const Array> columns,
                       const gather::LockedJoin::Table& table) const {
    return {join_values(columns.first(table.key_width)),
            join_values(columns.first(survey_.inputs[table.rows].size()))};
  }

  // False if a row was not as it had been gathered.
  Task<bool> lock(std::size_t number, const Versions& versions,
                  const std::vector<std::size_t>& batch) {
    const gather::LockedJoin::Table& table = join_.tables[number];
    Known& known = known_[number];
    const ShippedColumns& columns = survey_.inputs[table.rows];
    Fetched& rows = steps_.rows[table.rows] = Fetched(columns.begin(), columns.end());
    ValueSet asked;
    for (const std::size_t row : batch) {
      std::string_view values = versions.values[row];
      if (known.held.contains(versions.keys[row]) || known.missed.contains(values) ||
          !asked.emplace(values).second) {
        continue;
      }
      for (Array& column : rows) column.add(pop_value(values));
    }
    if (asked.empty()) co_return true;

    const Versions locked = versions_in(co_await steps_.run(table.lock), table);
    known.held.insert(locked.keys.begin(), locked.keys.end());
    bool has_changed = false;
    for (const std::string& values : locked.values) has_changed |= asked.erase(values) == 0;
    known.missed.insert(asked.begin(), asked.end());
    // A row that is gone may have moved to another shard.
    co_return !has_changed && (asked.empty() || join_.skips);
  }

  Fetched only(const std::vector<std::size_t>& page) const {
    Fetched rows(survey_.inputs[input_].begin(), survey_.inputs[input_].end());
    for (std::size_t column = 0; column < rows.size(); ++column) {
      std::size_t row = 0;
      joined_[column].for_each([&](std::string_view value) {
        if (std::ranges::binary_search(page, row++)) rows[column].add(value);
      });
    }
    return rows;
  }

  const Survey& survey_;
  Steps& steps_;
  std::size_t input_;
  const gather::LockedJoin& join_;
  std::size_t wanted_;
  std::vector<Known> known_;  // By table.
  Fetched joined_;
};

}  // namespace

Task<> fetch_and_lock(Context& context, const Portal& portal, const Survey& survey, Steps& steps) {
  std::vector<JoinLocker> lockers;
  for (std::size_t input = 0; input < survey.inputs.size(); ++input) {
    if (survey.plan.inputs[input].locked_join) lockers.emplace_back(portal, survey, steps, input);
  }
  for (bool is_fresh = false; !is_fresh;) {
    co_await fetch_narrowed(context, portal, survey, steps.rows);
    is_fresh = true;
    for (JoinLocker& locker : lockers) {
      if (is_fresh) is_fresh = co_await locker.run();
    }
  }
}

}  // namespace shoal::executor
