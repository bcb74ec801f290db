#include "metastore/presence.h"

#include <fmt/format.h>

#include "base/error.h"
#include "base/log.h"
#include "base/meters.h"
#include "metastore/mirror_upkeep.h"
#include "metastore/recovery.h"

namespace shoal::metastore {
namespace {

constexpr Duration kHeartbeatInterval{800};
constexpr Duration kFarewellTimeout{500};

}  // namespace

std::int64_t Registration::send_heartbeat(Connection& shard) const {
  return std::stoll(
      shard.value("SELECT shoal.heartbeat($1, $2, $3)", {id, host, std::to_string(version())}));
}

Presence::Presence(const Registration& router, const catalog::Shard& shard, Address address)
    : router_(router),
      shard_(shard.id),
      connection_(address, kBriefTimeout),
      recovery_("recover transactions on shard " + shard.name, kLongTimeout,
                [this](const std::stop_token& stop) {
                  if (has_in_doubt_)
                    settle_in_doubt(shard_, router_.shards(), router_.removed_shards(), stop);
                }),
      upkeep_("look after mirrors on shard " + shard.name, kLongTimeout,
              [this, address = std::move(address)](const std::stop_token& stop) {
                if (!needs_upkeep_) return;
                Connection connection(address, kLongTimeout, stop);
                release_wal(connection);
                restore_identities(connection);
              }),
      heartbeats_("send a heartbeat to shard " + shard.name, kHeartbeatInterval,
                  [this](const std::stop_token& stop) { beat(stop); }) {}

Presence::~Presence() {
  heartbeats_.stop();
  connection_.set_limits(is_removed_ ? kBriefTimeout : kFarewellTimeout, {});
  try {
    if (is_removed_) {
      connection_.query("SELECT shoal.mark_removed($1, $2)",
                        {std::to_string(shard_), std::to_string(router_.version())});
    } else {
      connection_.query("SELECT shoal.evict($1)", {router_.id});
    }
  } catch (const Error& error) {
    log::warning(fmt::format("could not deregister from a shard: {}", error.what()));
  }
}

void Presence::beat(const std::stop_token& stop) {
  connection_.set_limits(kBriefTimeout, stop);
  router_.send_heartbeat(connection_);
  const auto in_doubt =
      std::stoll(connection_.value("SELECT count(*) FROM shoal.prepared WHERE in_doubt"));
  Meters::own().shard(shard_).in_doubt.set(in_doubt);
  has_in_doubt_ = in_doubt > 0;
  if (has_in_doubt_) recovery_.wake();
  needs_upkeep_ = needs_upkeep(connection_);
  if (needs_upkeep_) upkeep_.wake();
  connection_.query("SELECT shoal.reap($1)", {router_.id});
}

}  // namespace shoal::metastore
