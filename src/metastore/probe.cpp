#include "metastore/probe.h"

#include <fmt/format.h>

#include <sstream>
#include <tuple>

#include "base/error.h"

namespace shoal::metastore {
namespace {

constexpr Duration kLeastPatience{1000};
constexpr Duration kPatienceWithStrangers{3000};
constexpr Duration kEstrangement = std::chrono::minutes(2);
constexpr Duration kRedialInterval{10'000};
constexpr Duration kRedialIntervalOnAlert{500};
constexpr Duration kAlert = std::chrono::minutes(2);

}  // namespace

bool Reign::deposes(const Reign& other) const {
  return std::tie(lineage, timeline, other.since) > std::tie(other.lineage, other.timeline, since);
}

std::string Reign::text() const {
  return fmt::format("{} {} {}", lineage, timeline, since);
}

Sighting sight(Connection& server, const std::string& cluster_id, ShardId shard) {
  Sighting seen{.asked_at = Clock::now()};
  const Row row = server
                      .query(
                          "SELECT cluster = $1 AND shard = $2, is_standby, lineage, timeline, "
                          "since, lsn, standbys, others, started FROM shoal.probe",
                          {cluster_id, std::to_string(shard)})
                      .at(0);
  if (row[0] != "t") throw Error("55000", "the server belongs to another shard or cluster");
  seen.is_standby = row[1] == "t";
  seen.reign = {std::stoll(*row[2]), std::stoll(*row[3]),
                row[4] ? std::stoll(*row[4]) : Reign::kUnseen};
  seen.lsn = std::stoull(row[5].value_or("0"));
  seen.standbys = std::stoi(*row[6]);
  seen.started = *row[8];
  std::istringstream others(row[7].value_or(""));
  ShardId other = 0;
  for (Reign reign; others >> other >> reign.lineage >> reign.timeline >> reign.since;) {
    seen.others[other] = reign;
  }
  return seen;
}

Probe::Probe(Address address, std::string cluster_id, ShardId shard)
    : address_(std::move(address)), cluster_id_(std::move(cluster_id)), shard_(shard) {}

// Short, as the address of a frozen server may come to lead to its successor at any moment.
Duration Probe::patience() const {
  const bool is_stranger = !heard_at_ || Clock::now() - *heard_at_ > kEstrangement;
  return std::max(is_stranger ? kPatienceWithStrangers : kLeastPatience,
                  std::min(3 * time_to_connect_, kPatienceWithStrangers));
}

Sighting Probe::look(const std::stop_token& stop) {
  if (!connection_) return look_anew(stop);
  const Duration limit = patience();
  const auto start = Clock::now();
  Sighting seen;
  try {
    connection_->set_limits(limit, stop);
    seen = look_through(*connection_);
  } catch (const Error&) {
    connection_.reset();
    if (Clock::now() - start >= limit) throw;
    return look_anew(stop);
  }
  heard_at_ = Clock::now();
  if (!may_lead_elsewhere(seen)) return seen;
  try {
    return look_anew(stop);
  } catch (const Error&) {
    return seen;  // A server that takes no more connections still serves those that it has.
  }
}

Sighting Probe::look_anew(const std::stop_token& stop) {
  dialled_at_ = Clock::now();
  Connection fresh(address_, patience(), stop);
  fresh.never_reconnect();
  Sighting seen = look_through(fresh);
  connection_ = std::move(fresh);
  heard_at_ = connected_at_ = Clock::now();
  time_to_connect_ = std::chrono::ceil<Duration>(connected_at_ - dialled_at_);
  return seen;
}

Sighting Probe::look_through(Connection& connection) const {
  Sighting seen = sight(connection, cluster_id_, shard_);
  if (seen.is_standby || seen.reign.since != Reign::kUnseen) return seen;
  connection.run("SELECT shoal.begin_reign()");
  return sight(connection, cluster_id_, shard_);
}

// Only a new connection shows where a name or a proxy leads now. The one sign that the old primary
// gives of a promotion is that a standby has left it.
bool Probe::may_lead_elsewhere(const Sighting& seen) {
  const auto now = Clock::now();
  if (seen.standbys < std::exchange(standbys_, seen.standbys)) alert_until_ = now + kAlert;
  return now - dialled_at_ >= (now < alert_until_ ? kRedialIntervalOnAlert : kRedialInterval);
}

}  // namespace shoal::metastore
