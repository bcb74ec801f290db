#include "advisor/placements.h"

#include <fmt/format.h>

#include "advisor/borrowed_sql.h"
#include "placement/keyspace.h"

namespace shoal::advisor {
namespace {

// It ranks every shard for every slot.
constexpr std::size_t kMostShardsByRendezvous = 32;

constexpr std::string_view kImaginedShards = R"(
CREATE VIEW shoal.open_shard AS
SELECT id, 's' || id AS name, 1::numeric AS weight FROM generate_series(0, $1::int - 1) AS id;

CREATE FUNCTION shoal.future_slots(keyspace text) RETURNS TABLE (slot int, shard int)
BEGIN ATOMIC SELECT place::int - 1, owner FROM unnest(keyspace::int[]) WITH ORDINALITY AS o (owner, place); END;
)";

// Where a placement wants a keyspace's name, it is given the owners.
Owners place_after(Session& session, const std::string& placement, std::size_t shards,
                   const Owners& before = Owners(placement::kSlots, kHomeShard)) {
  const std::string query = fmt::format(
      "SELECT json_agg(shard ORDER BY slot) FROM shoal.slots_by_{}($2::text)", placement);
  return session.json(spell_out(query, kImaginedShards),
                      {std::to_string(shards), fmt::format("{{{}}}", fmt::join(before, ","))});
}

}  // namespace

Owners place_slots(Session& session, std::size_t shards) {
  return place_after(session, "balanced", shards);
}

std::vector<Growth> try_growing(Session& session, std::size_t shards, const Spread& spread,
                                std::vector<std::string>& notes) {
  std::vector<Growth> growths;
  for (const auto& name : session.json(spell_out("SELECT to_json(shoal.placement_names())"))) {
    const std::string placement = name;
    if (placement == "rendezvous" && shards > kMostShardsByRendezvous) {
      notes.push_back(fmt::format("Placement rendezvous is not tried for more than {} shards.",
                                  kMostShardsByRendezvous));
      continue;
    }
    try {
      const Owners before = place_after(session, placement, shards);
      growths.push_back({placement, shards, 0, 0, busiest_share(spread, before)});
      for (const std::size_t more : {shards + 1, 2 * shards}) {
        const Owners after = place_after(session, placement, more, before);
        growths.push_back({placement, more, moved_share({}, before, after),
                           moved_share(spread, before, after), busiest_share(spread, after)});
      }
    } catch (const Error& error) {
      notes.push_back(
          fmt::format("Placement {} was given up: {}.", placement, reason_to_skip(error)));
    }
  }
  return growths;
}

}  // namespace shoal::advisor
