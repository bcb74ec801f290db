#include "advisor/keys.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "advisor/ranking.h"
#include "advisor/wording.h"
#include "base/text.h"

namespace shoal::advisor {
namespace {

// docs/choosing-a-key.md lists these.
constexpr double kValuesForEachShard = 20;
constexpr double kMostOverload = 1.5;
constexpr double kMostOfAShardForOneValue = 0.5;
constexpr double kNearlyAll = 0.9;
constexpr double kRising = 0.95;
constexpr double kGoodLocality = 0.7;
constexpr double kMostLongValues = 0.1;

using enum Verdict;

bool is_rising(const Column& column) {
  const bool is_measured = column.spread && column.spread->rise;
  return column.is_numbered || (is_measured ? *column.spread->rise >= kRising : column.is_stamped);
}

Finding test_type(const Table& table, std::size_t position) {
  const Column& column = table.columns[position];
  const auto found = [](Verdict verdict, std::string reason) {
    return Finding{"type", verdict, std::move(reason)};
  };
  if (!table.obstacle.empty())
    return found(bad, fmt::format("The table cannot be distributed: {}.", table.obstacle));
  if (column.is_generated) return found(bad, "A generated column cannot be a key.");
  if (!column.is_deterministic)
    return found(bad, "A column with a nondeterministic collation cannot be a key.");
  if (column.is_moment()) {
    return found(weak,
                 fmt::format("Shoal cannot hash type {}. It needs a range keyspace.", column.type));
  }
  if (column.type.starts_with("character(")) {
    return found(weak, fmt::format("Shoal cannot hash type {}. Change it to text or varchar first.",
                                   column.type));
  }
  if (!column.is_hashable()) {
    return found(bad, fmt::format("Shoal cannot use type {} as a key, only integers, text, varchar "
                                  "and uuid.",
                                  column.type));
  }
  if (const Index* index = unenforceable_index(table, position)) {
    return found(bad, fmt::format("Shoal could not enforce {} across shards: {}.", index->name,
                                  index->obstacle));
  }
  if (column.spread && column.spread->long_share > kMostLongValues)
    return found(weak, "Its values are too long for statements to name, and were not compared.");
  return found(good, fmt::format("Shoal can hash type {}.", column.type));
}

Finding test_distinct(const Table& table, const Spread& spread, double shards) {
  const std::string values =
      (table.sampled_rows < table.rows && spread.distinct >= 100 ? "about " : "") +
      counted(spread.distinct, "distinct value");
  if (spread.distinct >= kValuesForEachShard * shards)
    return {"distinct", good, fmt::format("It has {}.", values)};
  return {"distinct", std::round(spread.distinct) <= 2 ? bad : weak,
          fmt::format("It has only {}. {} shards need {} to come out even.", values, whole(shards),
                      whole(kValuesForEachShard * shards))};
}

Finding test_balance(const Column& column, double busiest, double shards) {
  const Spread& spread = *column.spread;
  const bool has_hot_value = spread.top_share > kMostOfAShardForOneValue / shards;
  std::string reason = fmt::format(
      "The busiest of {} shards gets {}{} of the rows, where {} is even.", whole(shards),
      column.is_hashable() ? "" : "at least ", percent(busiest), percent(1 / shards));
  if (has_hot_value) {
    reason += fmt::format(" {} alone has {}.",
                          spread.top_value ? quote_literal(*spread.top_value) : "NULL",
                          percent(spread.top_share));
  }
  const bool is_even = !has_hot_value && busiest <= kMostOverload / shards;
  return {"balance", spread.top_share >= kNearlyAll ? bad : is_even ? good : weak, reason};
}

Finding test_order(const Column& column, const std::string& unsampled) {
  if (is_rising(column)) {
    return {"order", column.is_hashable() ? weak : bad,
            column.is_hashable()
                ? "New rows always get larger values. Hashing spreads them, but a range keyspace "
                  "would send every insert to one shard."
                : "New rows always get larger values, so a range keyspace would send every insert "
                  "to one shard."};
  }
  if (column.spread && column.spread->rise)
    return {"order", good, "New rows do not always get larger values."};
  return {"order", {}, column.spread ? "the order in which its rows came is not known" : unsampled};
}

Finding test_statements(const Locality& locality) {
  std::string reason = fmt::format("{} of the table's {} stay on one shard.",
                                   percent(locality.one_shard), counted(locality.calls, "call"));
  if (locality.few_shards > 0)
    reason += fmt::format(" {} need a look-up or a few shards.", percent(locality.few_shards));
  if (locality.refused > 0) reason += fmt::format(" {} are refused.", percent(locality.refused));
  return {"statements", locality.score() >= kGoodLocality ? good : weak, reason};
}

}  // namespace

std::string name_of(Verdict verdict) {
  return verdict == good ? "good" : verdict == weak ? "weak" : "bad";
}

KeyJudgement judge_key(const Table& table, std::size_t position, const Owners& owners,
                       std::optional<Locality> locality, const std::string& unrouted) {
  const Column& column = table.columns[position];
  const double shards = std::ranges::max(owners) + 1;
  const std::string unsampled = table.unread.empty() ? "the column was not sampled" : table.unread;
  KeyJudgement key{.column = position, .locality = locality};
  auto& findings = key.findings;
  findings.push_back(test_type(table, position));
  if (column.spread) {
    // Where there is no hash to go by, the best that any placement could do.
    key.busiest_share = column.is_hashable() ? busiest_share(*column.spread, owners)
                                             : std::max(column.spread->top_share, 1 / shards);
    findings.push_back(test_distinct(table, *column.spread, shards));
    findings.push_back(test_balance(column, key.busiest_share, shards));
  } else {
    findings.push_back({"distinct", {}, unsampled});
    findings.push_back({"balance", {}, unsampled});
  }
  findings.push_back(test_order(column, unsampled));
  findings.push_back(locality ? test_statements(*locality) : Finding{"statements", {}, unrouted});
  if (!column.spread && findings.front().verdict == good) {
    findings.push_back(
        {"evidence", weak, fmt::format("No rows show that it would spread them: {}.", unsampled)});
  }
  sort_by_rank(findings, [](const Finding& finding) {
    return finding.verdict ? -static_cast<int>(*finding.verdict) : 1;
  });
  key.verdict = *findings.front().verdict;
  return key;
}

void rank_keys(std::vector<KeyJudgement>& keys, const Database& database, std::size_t table) {
  // Small differences are noise, and leave the choice to what comes next.
  sort_by_rank(keys, [&](const KeyJudgement& key) {
    const auto is_uneven = [](const Finding& finding) {
      return (finding.test == "balance" || finding.test == "distinct") && finding.verdict > good;
    };
    return std::tuple(key.verdict, !database.tables[table].columns[key.column].is_hashable(),
                      std::ranges::count_if(key.findings, is_uneven),
                      key.locality ? -std::round(20 * key.locality->score()) : 0,
                      -affinity(database, table, key.column), std::round(50 * key.busiest_share));
  });
}

const Index* unenforceable_index(const Table& table, std::size_t column) {
  const auto found = std::ranges::find_if(table.indexes, [&](const Index& index) {
    return !index.obstacle.empty() && std::ranges::count(index.columns, column) == 0;
  });
  return found == table.indexes.end() ? nullptr : &*found;
}

double affinity(const Database& database, std::size_t position, std::size_t column) {
  const Table& table = database.tables[position];
  const bool refers = std::ranges::any_of(database.foreign_keys, [&](const ForeignKey& key) {
    return key.child == position && key.columns.front() == column;
  });
  const bool leads = std::ranges::count(table.indexes, column, &Index::first) > 0;
  // A row's own id keeps no other row with it.
  const bool is_own = std::ranges::any_of(table.indexes, [&](const Index& index) {
    return index.is_unique && index.is_simple && index.first == column;
  });
  return 0.15 * refers + 0.1 * leads + 0.15 * sounds_like_key(table.columns[column].name) -
         0.12 * (is_own || table.columns[column].is_numbered) * leads;
}

bool sounds_like_key(const std::string& name) {
  const std::string lower = lowercase(name);
  return lower.ends_with("id") || lower.ends_with("key");
}

}  // namespace shoal::advisor
