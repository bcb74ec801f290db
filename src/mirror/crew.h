#pragma once

#include <stop_token>
#include <string>

#include "base/error.h"
#include "metastore/connection.h"
#include "metastore/metastore.h"
#include "mirror/idle_connections.h"

namespace shoal::mirror {

using metastore::Connection;

constexpr metastore::Duration kNoTimeout = std::chrono::years(1);

// One router's term as the runner of jobs. The next term ends this one's connections on every
// shard and admits no more, so a runner that was frozen can change nothing. Any thread may use it.
class Crew {
 public:
  Crew(metastore::Membership& membership, std::string term, std::stop_token stop)
      : membership_(membership), term_(std::move(term)), stop_(std::move(stop)) {}

  // The same term, with connections that give up at another token.
  Crew until(std::stop_token stop) const {
    Crew other = *this;
    other.stop_ = std::move(stop);
    return other;
  }

  // It has no timeout, never reconnects, and its writes fire no trigger.
  Connection connect(ShardId shard) const;
  // For a connection of another kind: where to, and the SQL that it must run first.
  metastore::Address address(ShardId shard) const;
  std::string enrolment() const;

  metastore::Membership& membership() const { return membership_; }
  catalog::Snapshot catalog() const { return membership_.snapshot(); }
  const std::stop_token& stop() const { return stop_; }
  const std::shared_ptr<IdleConnections>& idle() const { return idle_; }
  // Throws once it is told to stop.
  void pause(metastore::Duration time) const;

 private:
  metastore::Membership& membership_;
  std::string term_;
  std::stop_token stop_;
  std::shared_ptr<IdleConnections> idle_ = std::make_shared<IdleConnections>();
};

// Whether the cause may pass by itself, as a server's restart does.
bool is_passing(const Error& error);

}  // namespace shoal::mirror
