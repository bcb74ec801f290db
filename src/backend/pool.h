#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "backend/connection.h"

namespace shoal::backend {

struct Replica;

// What a borrower needs of a connection.
struct Wish {
  ProfilePtr profile;                        // Null: a connection that no client has changed.
  std::span<const std::string> will_define;  // Settings that its next statement defines.
  // For a statement that may use sequences: prefers the connection that holds this user's currval.
  std::optional<std::uint64_t> sequence_user;
  Replica* replica = nullptr;  // Null for the primary.
};

// One role's idle connections to one server, on one thread.
class Pool {
 public:
  Pool(std::string server_url, Target where)
      : url(std::move(server_url)), target(std::move(where)) {}

  // The idle connection that suits best; null if none suits.
  std::unique_ptr<Connection> take(const Wish& wish);
  void give_back(std::unique_ptr<Connection> connection);

  void close_idle(net::Clock::time_point idle_since);

  // Connections that exist now are closed instead of being used again.
  void retire_all();
  std::uint64_t epoch() const { return epoch_; }

  const std::string url;
  const Target target;

 private:
  std::vector<std::unique_ptr<Connection>> idle_;  // Longest idle first.
  std::uint64_t epoch_ = 0;
};

// A borrowed connection. It goes back to its pool only if it is as a new client expects it.
class Lease {
 public:
  Lease(std::shared_ptr<Pool> pool, std::unique_ptr<Connection> connection)
      : pool_(std::move(pool)), connection_(std::move(connection)) {}
  Lease(Lease&&) noexcept = default;
  Lease& operator=(Lease&& other) noexcept {
    std::swap(pool_, other.pool_);
    std::swap(connection_, other.connection_);
    return *this;
  }
  ~Lease() {
    if (connection_) pool_->give_back(std::move(connection_));
  }

  Connection& operator*() const { return *connection_; }
  Connection* operator->() const { return connection_.get(); }
  // Closes the connection, and with it all state that it holds.
  void discard() { connection_.reset(); }

 private:
  std::shared_ptr<Pool> pool_;
  std::unique_ptr<Connection> connection_;
};

}  // namespace shoal::backend
