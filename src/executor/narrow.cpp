// Join keys are pushed down: small inputs are read first, and their keys filter those that they
// are joined with. Such keys are only a guess, as they come from an earlier snapshot. The final
// reading takes all inputs afresh, and is accepted if it shows no key that the guess lacked.

#include <fmt/format.h>

#include <algorithm>

#include "executor/steps.h"
#include "planner/constant.h"

namespace shoal::executor {
namespace {

// An input with more rows is not worth its keys. One without a filter seldom is.
constexpr std::size_t kMostKeys = 20'000;
constexpr std::size_t kMostUnfilteredKeys = 1'000;
constexpr int kMostGuesses = 3;

using Source = gather::Input::Source;
using Lock = gather::Input::Lock;

class Narrower {
 public:
  Narrower(Context& context, const Portal& portal, const Survey& survey, std::vector<Fetched>& rows)
      : context_(context),
        portal_(portal),
        survey_(survey),
        inputs_(survey.plan.inputs),
        rows_(rows),
        small_(inputs_.size()),
        narrowed_(inputs_.size()) {
    for (const gather::Link& link : survey.plan.links) {
      const ShippedColumn& source = survey.inputs[link.source].at(link.source_column);
      const ShippedColumn& target = survey.inputs[link.target].at(link.target_column);
      const auto family = planner::family_of(source.type);
      const bool comparable =
          source.type == target.type || (family && family == planner::family_of(target.type));
      if (comparable && !source.as_text() && source.collation == target.collation)
        filters_.push_back({link});
    }
  }

  Task<> run() {
    for (std::size_t input = 0; input < inputs_.size(); ++input)
      small_[input] = inputs_[input].claim.has_value();
    for (auto& [link, keys] : filters_) {
      if (!small_[link.source]) continue;
      add_keys(rows_[link.source][link.source_column], keys.emplace());
      narrowed_[link.target] = true;
    }
    const auto is_filtered = [this](std::size_t input) {
      return inputs_[input].filtered || narrowed_[input];
    };
    co_await spread(where(is_filtered), kMostKeys);
    co_await spread(
        where([&](std::size_t input) { return !inputs_[input].sharded && !is_filtered(input); }),
        kMostUnfilteredKeys);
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

  // The inputs that could narrow one which is not known to be small.
  std::vector<std::size_t> where(const std::function<bool(std::size_t)>& is_promising) const {
    std::vector<std::size_t> sources;
    for (const auto& [link, keys] : filters_) {
      if (!keys && !small_[link.source] && !small_[link.target] && is_promising(link.source) &&
          std::ranges::count(sources, link.source) == 0) {
        sources.push_back(link.source);
      }
    }
    return sources;
  }

  Task<> spread(std::vector<std::size_t> sources, std::size_t most_rows) {
    while (!sources.empty()) {
      Parameters parameters = client_parameters();
      std::vector<Reading> readings;
      for (const std::size_t source : sources) {
        Reading& reading = readings.emplace_back(read(source, key_columns(source), parameters));
        reading.sql += fmt::format(" LIMIT {}", most_rows + 1);
      }
      const auto fetched = co_await fetch(context_, portal_, survey_, readings, parameters);
      for (std::size_t i = 0; i < sources.size(); ++i)
        small_[sources[i]] = fetched[i][0].size() <= most_rows;
      std::vector<bool> changed(inputs_.size());
      for (auto& [link, keys] : filters_) {
        const auto at =
            static_cast<std::size_t>(std::ranges::find(sources, link.source) - sources.begin());
        if (at == sources.size() || !small_[link.source] || small_[link.target]) continue;
        const auto column = std::ranges::find(readings[at].columns, link.source_column) -
                            readings[at].columns.begin();
        add_keys(fetched[at][static_cast<std::size_t>(column)], keys.emplace());
        changed[link.target] = narrowed_[link.target] = true;
      }
      sources = where([&changed](std::size_t input) { return changed[input]; });
      most_rows = kMostKeys;
    }
  }

  Task<> read_all() {
    Parameters parameters = client_parameters();
    std::vector<Reading> readings;
    for (std::size_t input = 0; input < inputs_.size(); ++input) {
      if (inputs_[input].source != Source::fetched) continue;
      rows_[input].clear();
      Reading& reading = readings.emplace_back(whole_reading(survey_, input, inputs_[input].sql));
      if (narrowed_[input]) reading = read(input, std::move(reading.columns), parameters);
      if (must_lock(input)) reading.sql += " FOR NO KEY UPDATE";
      reading.locks =
          must_lock(input) || (!inputs_[input].repeatable && portal_.plan().effects.writes);
    }
    const std::uint64_t id =
        inputs_.size() == 1 ? prepared_id(survey_, portal_, survey_.input_id) : 0;
    auto fetched = co_await fetch(context_, portal_, survey_, readings, parameters, id);
    for (std::size_t i = 0; i < readings.size(); ++i)
      rows_[readings[i].input] = std::move(fetched[i]);
  }

  bool must_lock(std::size_t input) const {
    const auto narrows = [input](const Filter& filter) {
      return filter.keys && filter.link.source == input;
    };
    const Lock lock = inputs_[input].lock;
    return lock == Lock::always ||
           (lock == Lock::as_source && std::ranges::any_of(filters_, narrows));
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
  std::vector<bool> small_;
  std::vector<bool> narrowed_;
};

}  // namespace

Task<> fetch_narrowed(Context& context, const Portal& portal, const Survey& survey,
                      std::vector<Fetched>& rows) {
  co_await Narrower(context, portal, survey, rows).run();
}

}  // namespace shoal::executor
