// Join keys are pushed down: small inputs are read first, and their keys filter those that they
// are joined with. Such keys are only a guess, as they come from an earlier snapshot. The final
// reading takes all inputs afresh, and is accepted if it shows no key that the guess lacked.

#include <fmt/format.h>

#include <algorithm>

#include "executor/steps.h"
#include "planner/constant.h"

namespace shoal::executor {
namespace {

// A first look takes few rows of each input. One with more than the most is not worth its keys.
constexpr std::size_t kFewKeys = 1'000;
constexpr std::size_t kMostKeys = 20'000;
constexpr std::size_t kTrivialRows = 100;
constexpr std::size_t kUnknown = SIZE_MAX;
constexpr std::size_t kMostRounds = 8;
constexpr std::size_t kMostFilters = 128;
constexpr int kMostGuesses = 3;

class Narrower {
 public:
  Narrower(Context& context, const Portal& portal, const Survey& survey, std::vector<Fetched>& rows)
      : context_(context),
        portal_(portal),
        survey_(survey),
        inputs_(survey.plan.inputs),
        rows_(rows),
        sizes_(inputs_.size(), kUnknown),
        narrowed_(inputs_.size()) {
    for (const gather::Input& input : inputs_) filtered_.push_back(input.filtered || input.claim);
    for (const gather::Link& link : survey.plan.links) {
      const ShippedColumn& source = survey.inputs[link.source].at(link.source_column);
      const ShippedColumn& target = survey.inputs[link.target].at(link.target_column);
      const auto family = planner::family_of(source.type);
      const bool comparable =
          source.type == target.type || (family && family == planner::family_of(target.type));
      if (filters_.size() < kMostFilters && comparable && !source.as_text() &&
          source.collation == target.collation)
        filters_.push_back({link});
    }
  }

  Task<> run() {
    for (std::size_t input = 0; input < inputs_.size(); ++input) {
      if (inputs_[input].claim) take_keys(whole_reading(survey_, input, ""), rows_[input]);
    }
    const auto is_filtered = [this](std::size_t input) { return filtered_[input]; };
    co_await spread(sources(is_filtered), kFewKeys);
    co_await spread(
        sources([this](std::size_t input) { return !inputs_[input].sharded && !filtered_[input]; }),
        kFewKeys);
    for (std::size_t input = 0; input < inputs_.size(); ++input) {
      if (!filtered_[input] || !inputs_[input].sharded) continue;
      co_await spread(sources([input](std::size_t source) { return source == input; }), kMostKeys);
    }
    for (int guess = 1;; ++guess) {
      if (guess > kMostGuesses) filters_.clear();
      co_await read_all();
      if (learn()) co_return;
    }
  }

 private:
  struct Filter {
    gather::Link link;
    std::optional<ValueSet> keys;
  };

  // The inputs of unknown size that could narrow one for which nothing has been done.
  std::vector<std::size_t> sources(const std::function<bool(std::size_t)>& is_promising) const {
    std::set<std::size_t> found;
    for (const auto& [link, keys] : filters_) {
      if (sizes_[link.source] == kUnknown && sizes_[link.target] == kUnknown &&
          !(narrowed_[link.target] && filtered_[link.target]) && is_promising(link.source)) {
        found.insert(link.source);
      }
    }
    return {found.begin(), found.end()};
  }

  Task<> spread(std::vector<std::size_t> sources, std::size_t most_rows) {
    // A limit holds for each shard.
    const auto limit_of = [&](std::size_t input) {
      return filtered_[input] && !inputs_[input].sharded ? kMostKeys : most_rows;
    };
    for (std::size_t round = 0; round < kMostRounds && !sources.empty(); ++round) {
      Parameters parameters = client_parameters();
      std::vector<Reading> readings;
      for (const std::size_t source : sources) {
        Reading& reading = readings.emplace_back(read(source, key_columns(source), parameters));
        reading.sql += fmt::format(" LIMIT {}", limit_of(source) + 1);
        reading.is_guess = true;
      }
      const auto fetched = co_await fetch(context_, portal_, survey_, readings, parameters);
      std::multimap<std::size_t, std::size_t> by_size;
      for (std::size_t i = 0; i < sources.size(); ++i) {
        const std::size_t size = fetched[i][0].size();
        if (size <= limit_of(sources[i])) by_size.emplace(sizes_[sources[i]] = size, i);
      }
      std::set<std::size_t> changed;
      for (const auto& [size, i] : by_size) changed.merge(take_keys(readings[i], fetched[i]));
      std::erase_if(changed, [this](std::size_t input) {
        return std::ranges::none_of(filters_, [&](const Filter& filter) {
          return filter.link.source == input && may_narrow(filter.link, kTrivialRows);
        });
      });
      sources.assign(changed.begin(), changed.end());
    }
  }

  // Returns the inputs that the keys narrow.
  std::set<std::size_t> take_keys(const Reading& reading, const Fetched& rows) {
    std::set<std::size_t> changed;
    const std::size_t size = sizes_[reading.input] = rows[0].size();
    for (auto& [link, keys] : filters_) {
      if (link.source != reading.input || !may_narrow(link, std::max(2 * size, kTrivialRows)))
        continue;
      const auto column =
          std::ranges::find(reading.columns, link.source_column) - reading.columns.begin();
      add_keys(rows[static_cast<std::size_t>(column)], keys.emplace());
      narrowed_[link.target] = true;
      if (filtered_[link.source]) filtered_[link.target] = true;
      changed.insert(link.target);
    }
    return changed;
  }

  // Inputs that narrowed each other would both miss a new key, and nothing would show it.
  bool may_narrow(const gather::Link& link, std::size_t fewest_rows) const {
    if (sizes_[link.target] <= fewest_rows) return false;
    std::set<std::size_t> reached{link.target};
    for (std::size_t before = 0; std::exchange(before, reached.size()) < reached.size();) {
      for (const auto& [other, keys] : filters_) {
        if (keys && reached.contains(other.source)) reached.insert(other.target);
      }
    }
    return !reached.contains(link.source);
  }

  Task<> read_all() {
    Parameters parameters = client_parameters();
    std::vector<Reading> readings;
    for (std::size_t input = 0; input < inputs_.size(); ++input) {
      if (inputs_[input].source != gather::Input::Source::fetched) continue;
      rows_[input].clear();
      Reading& reading = readings.emplace_back(whole_reading(survey_, input, inputs_[input].sql));
      if (narrowed_[input]) reading = read(input, std::move(reading.columns), parameters);
      if (inputs_[input].locks) reading.sql += " FOR NO KEY UPDATE";
      reading.locks =
          inputs_[input].locks || (!inputs_[input].repeatable && portal_.plan().effects.writes);
    }
    const std::uint64_t id =
        inputs_.size() == 1 ? prepared_id(survey_, portal_, survey_.input_id) : 0;
    auto fetched = co_await fetch(context_, portal_, survey_, readings, parameters, id);
    for (std::size_t i = 0; i < readings.size(); ++i)
      rows_[readings[i].input] = std::move(fetched[i]);
  }

  // Says whether the guess was right.
  bool learn() {
    bool complete = true;
    for (auto& [link, keys] : filters_) {
      if (keys && add_keys(rows_[link.source][link.source_column], *keys)) complete = false;
    }
    return complete;
  }

  static bool add_keys(const Array& values, ValueSet& keys) {
    const std::size_t before = keys.size();
    values.for_each([&keys](std::string_view value) {
      if (!keys.contains(value)) keys.emplace(value);
    });
    return keys.size() > before;
  }

  std::vector<std::size_t> key_columns(std::size_t source) const {
    std::vector<std::size_t> columns;
    for (const auto& [link, keys] : filters_) {
      if (link.source == source && std::ranges::count(columns, link.source_column) == 0) {
        columns.push_back(link.source_column);
      }
    }
    return columns;
  }

  Reading read(std::size_t input, std::vector<std::size_t> columns, Parameters& parameters) const {
    std::string sql =
        fmt::format("SELECT c{} FROM ({}) AS input ({}) WHERE true", fmt::join(columns, ", c"),
                    inputs_[input].sql, gather::column_list(survey_.inputs[input].size()));
    for (const auto& [link, keys] : filters_) {
      if (!keys || link.target != input) continue;
      const ShippedColumn& source = survey_.inputs[link.source][link.source_column];
      Array array(source);
      for (const std::string& key : *keys) array.add(key);
      sql += fmt::format(" AND c{} IN (SELECT {})", link.target_column,
                         source.unnest(parameters.add(source, std::move(array))));
    }
    return {input, std::move(columns), std::move(sql)};
  }

  Parameters client_parameters() const {
    return {portal_.bind.values, portal_.statement->description->parameters};
  }

  Context& context_;
  const Portal& portal_;
  const Survey& survey_;
  const std::vector<gather::Input>& inputs_;
  std::vector<Fetched>& rows_;
  std::vector<Filter> filters_;
  std::vector<std::size_t> sizes_;  // In rows, when last read.
  std::vector<bool> narrowed_;
  std::vector<bool> filtered_;  // By a condition of its own, or by the keys of one that is.
};

}  // namespace

Task<> fetch_narrowed(Context& context, const Portal& portal, const Survey& survey,
                      std::vector<Fetched>& rows) {
  co_await Narrower(context, portal, survey, rows).run();
}

}  // namespace shoal::executor
