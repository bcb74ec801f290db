#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "catalog/catalog.h"
#include "catalog/epochs.h"
#include "catalog/listeners.h"
#include "catalog/samples.h"
#include "catalog/stall.h"
#include "catalog/topology.h"

namespace shoal::catalog {

struct Login {
  std::optional<std::string> verifier;  // Absent for an unknown role, or an expired password.
  bool can_login = false;
  bool can_connect = false;  // Has CONNECT on the database.
  Oid role = 0;
  std::string standing;  // Changes with whatever a server checks only as a connection begins.
  int role_limit = -1;   // Of sessions; negative for none.
  int database_limit = -1;
};

// What the data path asks of the control plane. Any thread may call. Failures throw Error.
class Control {
 public:
  virtual ~Control() = default;

  // These never wait for a server.
  virtual std::uint64_t generation() const = 0;  // One atomic load; changes with `snapshot`.
  virtual Snapshot snapshot() const = 0;
  virtual Endpoint endpoint(const Shard& shard) const = 0;
  virtual const std::string& router_id() const = 0;
  virtual int format() const = 0;  // Of this release's catalog.
  // Lets shard-side functions tell the router from the client whose connection it uses.
  virtual const std::string& secret() const = 0;
  // Has the session's waits watched for deadlocks across shards, until the result is destroyed.
  // Destroy it before any of the backends serves another session.
  virtual std::shared_ptr<void> report_stall(Stall stall, DeadlockHandler handler) = 0;

  // These block.
  virtual Login find_login(const std::string& role) = 0;
  // Brings `snapshot` up to date.
  virtual void refresh() = 0;
  // Refreshes, then waits until every other router has too, or has been cut off from the shards.
  virtual void publish() = 0;
  // Prepares the servers in the result of shoal.joining_shards(), and returns the argument for
  // shoal.admit_shards().
  virtual std::string provision(const std::string& joining) = 0;
  // Checks the servers in the result of shoal.joining_replicas().
  virtual void check_replicas(const std::string& joining) = 0;
  // The work of shoal.accept_lost_commits().
  virtual void mend_tallies() = 0;

  Topology topology;
  Listeners listeners;
  Epochs epochs;
  SampleInbox samples;
};

}  // namespace shoal::catalog
