#pragma once

#include "transaction/participants.h"

namespace shoal::transaction {

// Keeps a session listening on every shard to the channels that it listens to on the home shard,
// whether shards are added or removed, or a function runs LISTEN.
class Listening {
 public:
  Listening(backend::Account& account, backend::Borrower& borrower, Participants& participants)
      : account_(account), borrower_(borrower), participants_(participants) {}
  Listening(const Listening&) = delete;
  ~Listening() { withdraw(); }

  bool is_behind() const { return (reported_ != 0 || !participants_.held().empty()) && differs(); }
  // Call between messages. Returns a warning if notifications may have been missed. Errors are
  // fatal.
  Task<std::optional<Error>> catch_up();
  // Until the next `catch_up`, no new shard waits for this session.
  void withdraw();

 private:
  const std::string& channels_on(ShardId shard) const;
  bool is_in_step(ShardId shard) const;
  bool can_mend(ShardId shard) const;
  std::size_t roster_in_step() const;
  bool differs() const;
  Task<> mend(ShardId shard);

  backend::Account& account_;
  backend::Borrower& borrower_;
  Participants& participants_;
  std::size_t reported_ = 0;
  std::shared_ptr<net::Signal*>
      signal_;  // Wake-ups that come after the session's end find it gone.
};

}  // namespace shoal::transaction
