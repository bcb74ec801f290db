#include "planner/scan_order.h"

#include <algorithm>
#include <map>

#include "planner/key_spans.h"

namespace shoal::planner {
namespace {

// For each shard, the least locator that it may return, or the bound above the greatest.
std::map<ShardId, std::string> edges_of(const KeySpans& spans, const placement::Keyspace& keyspace,
                                        const Turns& turns) {
  const bool descends = turns.order.descending;
  const std::string start = descends ? std::string{types::kPastAll} : "";
  const std::string past_nulls = spans.prefix + std::string(types::kPastNull);
  std::map<ShardId, std::string> edges;
  for (const KeySpan& span : spans.list) {
    for (auto [point, end] = keyspace.points_within(span.low, span.high); point < end; ++point) {
      const std::string& low = std::max(span.low, keyspace.bounds[point]);
      const std::string& high = point + 1 < end ? keyspace.bounds[point + 1] : span.high;
      const bool leads = turns.type.is_nullable && turns.order.nulls_first && low < past_nulls;
      const std::string& edge = leads ? start : descends ? high : low;
      std::string& known = edges.try_emplace(keyspace.shard_of(point), edge).first->second;
      if (descends ? edge > known : edge < known) known = edge;
    }
  }
  return edges;
}

}  // namespace

bool Turns::is_due(std::size_t turn, std::optional<std::string_view> value) const {
  const std::string& edge = edges[turn];
  if (!value) return !order.nulls_first || edge == edges.front();
  const auto own = types::locate_key({value, true}, type, types::KeyUse::compare, encodings);
  if (!own) return true;
  return order.descending ? edge > prefix + own->low : edge < prefix + own->high + types::kPastAll;
}

std::shared_ptr<const ScanOrder> ScanOrder::make(std::span<const SortedColumn> sorted,
                                                 const Analysis& analysis, const Names& names) {
  auto order = std::make_shared<ScanOrder>();
  std::optional<Lineage> row;
  for (const SortedColumn& column : sorted) {
    const Variable& variable = analysis.facts[column.var];
    const std::optional<Lineage>& lineage = variable.lineage;
    if (!lineage || !variable.sorts_as_key) break;
    const auto place = lineage->origin.table->key_place(lineage->origin.column);
    if (!row) row = lineage;
    if (!place || row->key != lineage->key || row->group != lineage->group) break;
    order->sorted_.emplace_back(column, *place);
  }
  if (!row || order->sorted_.empty() ||
      !names.catalog().keyspaces[row->origin.table->keyspace].is_range()) {
    return nullptr;
  }
  Facts facts = analysis.facts;
  const TableUse& table = analysis.tables[facts[row->key].table.value_or(0)];
  order->parts_ = {names.context().catalog, names.encodings(), {}, {keys_of(table, facts)}};
  order->parts_.terms = analysis.take_terms_of(facts);
  return order;
}

std::optional<Turns> ScanOrder::turns(const ShardSet& shards, Values parameters) const {
  const KeyedTable& table = parts_.tables.front();
  const placement::Keyspace& keyspace = parts_.catalog->keyspaces[table.relation->keyspace];
  if (keyspace.waves) return std::nullopt;
  const KeySpans spans = spans_of(table, parts_.terms, parts_.encodings, parameters);
  const auto deciding = std::ranges::find_if(
      sorted_, [&](const auto& column) { return column.second >= spans.fixed_columns; });
  if (deciding == sorted_.end() || deciding->second != spans.fixed_columns) return std::nullopt;

  Turns turns{.shards = {shards.begin(), shards.end()},
              .sort_key = static_cast<std::size_t>(deciding - sorted_.begin()),
              .order = deciding->first,
              .type = table.relation->key_types[deciding->second],
              .encodings = parts_.encodings,
              .prefix = spans.prefix};
  std::map<ShardId, std::string> edges = edges_of(spans, keyspace, turns);
  const bool descends = turns.order.descending;
  for (const ShardId shard : shards) edges.try_emplace(shard, descends ? 0 : 1, types::kPastAll);
  std::ranges::sort(turns.shards, [&](ShardId a, ShardId b) {
    if (edges[a] == edges[b]) return a < b;
    return descends ? edges[a] > edges[b] : edges[a] < edges[b];
  });
  for (const ShardId shard : turns.shards) turns.edges.push_back(std::move(edges[shard]));
  return turns;
}

}  // namespace shoal::planner
