// Join keys are pushed down: small inputs are read first, and their keys filter those that they
// are joined with. Such keys are only a guess, as they come from an earlier snapshot. The final
// reading takes all inputs afresh, and is accepted if it shows no key that the guess lacked.

#include <fmt/format.h>

#include <algorithm>
#include <boost/unordered/unordered_flat_set.hpp>
#include <numeric>

#include "base/string_map.h"
#include "executor/fetch.h"
#include "planner/constant.h"

namespace shoal::executor {
namespace {

// An input with more rows is not worth its keys. One without a filter seldom is.
constexpr std::size_t kMostKeys = 20'000;
constexpr std::size_t kMostUnfilteredKeys = 1'000;
constexpr int kMostGuesses = 3;

using Keys = boost::unordered_flat_set<std::string, StringHash, std::equal_to<>>;

class Narrower {
 public:
  Narrower(Context& context, const Portal& portal, const Survey& survey)
      : context_(context),
        portal_(portal),
        survey_(survey),
        inputs_(survey.plan.inputs),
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

  Task<std::vector<Fetched>> run() {
    co_await spread(where([this](std::size_t input) { return inputs_[input].filtered; }),
                    kMostKeys);
    co_await spread(where([this](std::size_t input) {
                      return !inputs_[input].sharded && !inputs_[input].filtered &&
                             !narrowed_[input];
                    }),
                    kMostUnfilteredKeys);
    for (int guess = 1;; ++guess) {
      if (guess > kMostGuesses) filters_.clear();
      std::vector<Fetched> fetched = co_await read_all();
      if (learn_from(fetched)) co_return fetched;
    }
  }

 private:
  struct Filter {
    gather::Link link;
    std::optional<Keys> keys;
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

  Task<std::vector<Fetched>> read_all() {
    Parameters parameters = client_parameters();
    std::vector<Reading> readings;
    for (std::size_t input = 0; input < inputs_.size(); ++input) {
      std::vector<std::size_t> columns(survey_.inputs[input].size());
      std::iota(columns.begin(), columns.end(), 0);
      readings.push_back(read(input, std::move(columns), parameters));
      if (!narrowed_[input]) readings.back().sql = inputs_[input].sql;
    }
    const std::uint64_t id =
        inputs_.size() == 1 ? prepared_id(survey_, portal_, survey_.input_id) : 0;
    co_return co_await fetch(context_, portal_, survey_, readings, parameters, id);
  }

  // Says whether the guess was right.
  bool learn_from(const std::vector<Fetched>& fetched) {
    bool complete = true;
    for (auto& [link, keys] : filters_) {
      if (keys && add_keys(fetched[link.source][link.source_column], *keys)) complete = false;
    }
    return complete;
  }

  static bool add_keys(const Array& values, Keys& keys) {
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
  std::vector<Filter> filters_;
  std::vector<bool> small_;
  std::vector<bool> narrowed_;
};

}  // namespace

Task<std::vector<Fetched>> fetch_inputs(Context& context, const Portal& portal,
                                        const Survey& survey) {
  co_return co_await Narrower(context, portal, survey).run();
}

}  // namespace shoal::executor
