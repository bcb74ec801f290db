#pragma once

#include <map>
#include <string>
#include <vector>

#include "transaction/participants.h"

namespace shoal::transaction {

// Follows a session's settings through SET, set_config, savepoints and the end of a transaction.
// A shard works out each new value, and this class reads it back.
class SessionSettings {
 public:
  // What a savepoint restores.
  struct State {
    backend::ProfilePtr current;
    backend::ProfilePtr lasting;  // What a commit would leave: `current` without SET LOCAL.
    // Code may have changed these for good or for the transaction: ask its shard after the commit.
    std::map<std::string, ShardId> uncertain;
  };

  SessionSettings(backend::Account& account, Participants& participants,
                  backend::ProfilePtr startup);

  const State& state() const { return state_; }
  void restore(State state) { state_ = std::move(state); }

  // Call before any statement that may change a setting beyond the transaction.
  void will_change() { disturbed_ = true; }
  // `origin` has run SET, and the rest of the transaction has followed.
  Task<> after_set(Participant& origin, std::vector<std::string> names, bool local);
  // Likewise for RESET, which must lead back to the client's start-up values. No names: all.
  Task<> after_reset(std::vector<std::string> names, bool local);
  // `origin` has run code that may have changed these settings.
  Task<> after_code(Participant& origin, std::vector<std::string> names, bool only_local);
  void discard_all();

  // SQL that lets the role which remains after PREPARE TRANSACTION finish the transaction.
  std::string before_prepare() const;
  bool changed() const {
    return disturbed_ || state_.current != participants_.profile ||
           state_.lasting != state_.current;
  }
  Task<> after_commit();
  void after_rollback();

 private:
  void add_dependants(std::vector<std::string>& names) const;
  Task<backend::Settings> read_back(backend::Connection& connection,
                                    const std::vector<std::string>& names) const;
  // `values` without a value go back to their defaults.
  void update(const backend::Settings& values, bool current, bool lasting);

  backend::Account& account_;
  Participants& participants_;
  backend::ProfilePtr startup_;
  State state_;
  bool disturbed_ = false;
};

}  // namespace shoal::transaction
