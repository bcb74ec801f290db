#include "metastore/heat_window.h"

#include <fmt/format.h>

#include <cmath>
#include <nlohmann/json.hpp>

namespace shoal::metastore {
namespace {

constexpr std::chrono::seconds kHeatWindow{60};
constexpr std::chrono::seconds kHeatPeriod{5};
constexpr std::size_t kReportedKeys = 50;
constexpr std::size_t kReportedStatements = 50;

// Keys and statements need not be valid in any encoding.
std::string in_hex(std::string_view bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string hex;
  for (const unsigned char byte : bytes) hex.append({kDigits[byte >> 4], kDigits[byte & 15]});
  return hex;
}

// Appends one JSON array to a list of them.
template <typename... Items>
void add_row(std::string& list, fmt::format_string<Items...> row, Items&&... items) {
  if (!list.empty()) list += ',';
  fmt::format_to(std::back_inserter(list), row, std::forward<Items>(items)...);
}

std::string in_json(const std::string& text) {
  return nlohmann::json(text).dump();
}

}  // namespace

void HeatWindow::Period::add(const catalog::Samples& samples) {
  std::map<Oid, std::string_view> last_inserted;
  for (const catalog::Sample& sample : samples) {
    for (const ShardId shard : sample.shards) loads[{sample.keyspace, shard}] += sample.weight;
    for (const catalog::NamedKey& key : sample.keys) {
      stretches[key.keyspace][static_cast<unsigned char>(key.locator[0])] += sample.key_weight;
      keys.add(key, {sample.key_weight, sample.writes ? sample.key_weight : 0});
    }
    if (!sample.inserted.empty()) {
      const std::string_view last = std::exchange(last_inserted[sample.table], sample.inserted);
      if (!last.empty() && last != sample.inserted) {
        steps.add({sample.table, sample.keyspace, sample.shards[0]},
                  {1, last < sample.inserted ? 1.0 : 0.0});
      }
    }
    if (!sample.statement.empty()) {
      statements.add({sample.role, sample.statement},
                     {sample.weight * static_cast<double>(sample.shards.size()), sample.weight});
    }
  }
}

void HeatWindow::Period::add(const Period& other) {
  for (const auto& [place, load] : other.loads) loads[place] += load;
  for (const auto& [keyspace, parts] : other.stretches) {
    auto& sums = stretches[keyspace];
    std::ranges::transform(sums, parts, sums.begin(), std::plus());
  }
  keys.add(other.keys);
  steps.add(other.steps);
  statements.add(other.statements);
}

void HeatWindow::add(const std::vector<catalog::Samples>& batches, Moment from, Moment to) {
  if (!batches.empty() && (empty() || from - periods_.back().start >= kHeatPeriod))
    periods_.push_back({from});
  for (const catalog::Samples& samples : batches) periods_.back().add(samples);
  while (!empty() && to - periods_.front().start > kHeatWindow + kHeatPeriod / 2)
    periods_.pop_front();
}

std::string HeatWindow::report(Moment now) const {
  Period whole;
  for (const Period& period : periods_) whole.add(period);

  std::string loads, stretches, keys, steps, statements;
  for (const auto& [place, load] : whole.loads)
    add_row(loads, "[{},{},{}]", in_json(place.first), place.second, std::llround(load));
  for (const auto& [keyspace, parts] : whole.stretches) {
    std::vector<std::int64_t> rounded(parts.size());
    std::ranges::transform(parts, rounded.begin(), [](double part) { return std::llround(part); });
    add_row(stretches, "[{},[{}]]", in_json(keyspace), fmt::join(rounded, ","));
  }
  for (const auto* entry : whole.keys.heaviest(kReportedKeys)) {
    const auto& [key, count] = *entry;
    add_row(keys, R"([{},{},"{}","{}",{},{},{}])", key.table, in_json(key.keyspace),
            in_hex(key.locator), in_hex(key.value), key.is_cut, std::llround(count.weight),
            std::llround(count.extra));
  }
  for (const auto* entry : whole.steps.heaviest(SIZE_MAX)) {
    const auto& [table, keyspace, shard] = entry->first;
    add_row(steps, "[{},{},{},{},{}]", table, in_json(keyspace), shard, entry->second.weight,
            entry->second.extra);
  }
  for (const auto* entry : whole.statements.heaviest(kReportedStatements)) {
    const auto& [statement, count] = *entry;
    add_row(statements, R"(["{}","{}",{},{}])", in_hex(statement.first), in_hex(statement.second),
            count.weight, count.extra);
  }
  return fmt::format(
      R"({{"seconds":{},"loads":[{}],"stretches":[{}],"keys":[{}],"steps":[{}],"statements":[{}]}})",
      std::chrono::duration<double>(now - periods_.front().start).count(), loads, stretches, keys,
      steps, statements);
}

}  // namespace shoal::metastore
