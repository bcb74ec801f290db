#include "metastore/mirror_upkeep.h"

#include <fmt/format.h>

#include "base/log.h"

namespace shoal::metastore {

bool needs_upkeep(Connection& shard) {
  return shard.holds(
      "SELECT EXISTS (TABLE shoal.costly_slot) OR EXISTS (TABLE shoal.restorable_table)");
}

void release_wal(Connection& shard) {
  for (const Row& row :
       shard.query("SELECT CASE mirror WHEN shoal.mirror_of_copies() THEN 'the second copies' "
                   "ELSE 'job ' || mirror END, shoal.this_shard_name(), "
                   "shoal.drop_slot(slot_name) FROM shoal.costly_slot")) {
    log::warning(fmt::format(
        "dropped the replication slot of {} on shard {}: it held more than shoal.max_held_wal",
        *row[0], *row[1]));
  }
}

void restore_identities(Connection& shard) {
  for (const Row& table : shard.query("TABLE shoal.restorable_table")) {
    shard.query("SELECT shoal.restore_identity($1::oid)", {*table[0]});
  }
}

}  // namespace shoal::metastore
