#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "base/error.h"
#include "catalog/catalog.h"
#include "planner/facts.h"
#include "planner/plan.h"

namespace shoal::planner {

// The keys that a statement needs from one reference to a sharded table.
struct KeyedTable {
  const catalog::Relation* relation = nullptr;
  types::KeyUse use = types::KeyUse::compare;
  std::vector<std::optional<TermId>> keys;  // By column of the key; absent for any value.
  bool is_listed = false;                   // The first column is more than bounded.
};

// Sends a statement to the shards that own the keys it needs.
class KeyRoute final : public Route {
 public:
  struct Parts {
    catalog::Snapshot catalog;
    types::Encodings encodings;
    std::vector<Term> terms;
    std::vector<KeyedTable> tables;
    bool includes_home = false;
  };

  explicit KeyRoute(Parts parts) : parts_(std::move(parts)) {}

  ShardSet shards(Values parameters) const override;
  bool list_waves(Values parameters, placement::WaveList& to) const override;
  const Parts& parts() const { return parts_; }

 private:
  bool collect(TermId id, const Hasher& hasher, Hashes& to) const;
  // Puts the points of the table's keys into the empty `to`. Returns false if it may need any key.
  bool collect(const KeyedTable& table, Values parameters, Hashes& to) const;
  // Replaces each salted key among `hashes` by the points of the ways that are needed.
  void expand_salted(const KeyedTable& table, Values parameters, Hashes& hashes) const;

  Parts parts_;
};

std::shared_ptr<const Route> fixed_route(ShardSet shards);
// For a statement without parameters: works out its shards once.
std::shared_ptr<const Route> settled_route(std::shared_ptr<const KeyRoute> route);
// What a route goes or went by; null if no key decides it.
const KeyRoute* key_route_of(const Route& route);
std::shared_ptr<const Route> home_route();
std::shared_ptr<const Route> any_shard_route();

}  // namespace shoal::planner
