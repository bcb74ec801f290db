#include "planner/route.h"

#include <algorithm>

#include "planner/key_spans.h"

namespace shoal::planner {
namespace {

class FixedRoute final : public Route {
 public:
  explicit FixedRoute(ShardSet shards, std::shared_ptr<const KeyRoute> origin = nullptr)
      : shards_(std::move(shards)), origin_(std::move(origin)) {}
  const KeyRoute* origin() const { return origin_.get(); }
  ShardSet shards(Values /*parameters*/) const override { return shards_; }
  bool list_waves(Values /*parameters*/, placement::WaveList& /*to*/) const override {
    return true;
  }

 private:
  ShardSet shards_;
  std::shared_ptr<const KeyRoute> origin_;
};

void keep_common(Hashes& kept, Hashes& other) {
  std::ranges::sort(other);
  const auto dropped = std::ranges::remove_if(
      kept, [&other](std::uint64_t hash) { return !std::ranges::binary_search(other, hash); });
  kept.erase(dropped.begin(), dropped.end());
}

}  // namespace

std::shared_ptr<const Route> fixed_route(ShardSet shards) {
  return std::make_shared<FixedRoute>(std::move(shards));
}

std::shared_ptr<const Route> settled_route(std::shared_ptr<const KeyRoute> route) {
  ShardSet shards = route->shards({});
  return std::make_shared<FixedRoute>(std::move(shards), std::move(route));
}

const KeyRoute* key_route_of(const Route& route) {
  const auto* fixed = dynamic_cast<const FixedRoute*>(&route);
  return fixed != nullptr ? fixed->origin() : dynamic_cast<const KeyRoute*>(&route);
}

std::shared_ptr<const Route> home_route() {
  return fixed_route({kHomeShard});
}

std::shared_ptr<const Route> any_shard_route() {
  return fixed_route({});
}

// Appends the hashes of a term's values. Returns false if it may hold any key.
bool KeyRoute::collect(TermId id, const Hasher& hasher, Hashes& to) const {
  const Term& term = parts_.terms[id];
  switch (term.kind) {
    case Term::Kind::values:
      return std::ranges::all_of(term.values,
                                 [&](const Constant& value) { return hasher.append(value, to); });
    case Term::Kind::range:
      return hasher.append_range(term.values[0], term.values[1], to);
    case Term::Kind::any_of:
      return std::ranges::all_of(term.parts,
                                 [&](TermId part) { return collect(part, hasher, to); });
    case Term::Kind::bound:
    case Term::Kind::column:
      return false;
    case Term::Kind::all_of:
      break;
  }
  std::optional<Hashes> common;
  for (const TermId part : term.parts) {
    Hashes hashes;
    if (!collect(part, hasher, hashes)) continue;
    if (common) keep_common(hashes, *common);
    common = std::move(hashes);
  }
  if (common) to.insert(to.end(), common->begin(), common->end());
  return common.has_value();
}

bool KeyRoute::collect(const KeyedTable& table, Values parameters, Hashes& to) const {
  if (!table.keys[0]) return false;
  const placement::Keyspace& keyspace = parts_.catalog->keyspaces[table.relation->keyspace];
  if (!keyspace.is_range()) {
    const Hasher hasher{table.relation->key_types[0], table.use, parts_.encodings, parameters};
    if (!collect(*table.keys[0], hasher, to)) return false;
    if (!table.relation->salts.empty()) expand_salted(table, parameters, to);
    return true;
  }
  for (const KeySpan& span : spans_of(table, parts_.terms, parts_.encodings, parameters).list) {
    for (auto [point, end] = keyspace.points_within(span.low, span.high); point < end; ++point) {
      if (to.empty() || to.back() != point) to.push_back(point);
    }
  }
  return true;
}

void KeyRoute::expand_salted(const KeyedTable& table, Values parameters, Hashes& hashes) const {
  const Hasher hasher{table.relation->key_types[1], table.use, parts_.encodings, parameters};
  Hashes points;
  for (const std::uint64_t hash : hashes) {
    const placement::Salt* salt = placement::find_salt(table.relation->salts, hash);
    if (salt == nullptr) {
      points.push_back(hash);
    } else if (Hashes sub_keys; table.keys[1] && collect(*table.keys[1], hasher, sub_keys)) {
      for (const std::uint64_t sub_key : sub_keys) points.push_back(salt->point_of(sub_key));
    } else {
      for (std::uint64_t way = 0; way < salt->ways; ++way)
        points.push_back(salt->point_of_way(way));
    }
  }
  hashes = std::move(points);
}

bool KeyRoute::list_waves(Values parameters, placement::WaveList& to) const {
  bool is_keyed = true;
  for (const KeyedTable& table : parts_.tables) {
    const placement::Keyspace& keyspace = parts_.catalog->keyspaces[table.relation->keyspace];
    if (!keyspace.waves) continue;
    Hashes hashes;
    if (!collect(table, parameters, hashes)) {
      is_keyed = false;
      continue;
    }
    for (const std::uint64_t hash : hashes) {
      if (const placement::Wave* wave = keyspace.wave_of(hash)) to.push_back(wave);
    }
  }
  return is_keyed;
}

ShardSet KeyRoute::shards(Values parameters) const {
  ShardSet result;
  for (const KeyedTable& table : parts_.tables) {
    const placement::Keyspace& keyspace = parts_.catalog->keyspaces[table.relation->keyspace];
    Hashes hashes;
    if (collect(table, parameters, hashes)) {
      for (const std::uint64_t hash : hashes) add_shard(result, keyspace.shard_of(hash));
    } else {
      for (const ShardId shard : keyspace.shards) add_shard(result, shard);
    }
  }
  if (parts_.includes_home || result.empty()) add_shard(result, kHomeShard);
  return result;
}

}  // namespace shoal::planner
