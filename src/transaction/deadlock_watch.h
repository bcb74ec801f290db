#pragma once

#include <chrono>
#include <memory>
#include <optional>

#include "catalog/stall.h"
#include "transaction/participants.h"

namespace shoal::transaction {

// A session's part in finding deadlocks across shards. It is sampled, so a quick statement pays
// nothing: one that is seen several times over is reported to the control plane. The victim's
// waits are cancelled.
class DeadlockWatch {
 public:
  static constexpr std::chrono::milliseconds kSampleInterval{250};

  DeadlockWatch(Participants& participants, backend::Borrower& borrower)
      : participants_(participants), borrower_(borrower) {}
  DeadlockWatch(const DeadlockWatch&) = delete;
  ~DeadlockWatch() { participants_.stall_report.reset(); }

  // Call at that interval while a client's message is being answered, and `restart` after each.
  void sample();
  void restart() {
    if (samples_ != 0) forget();
  }
  void take_stance(catalog::Stall::Stance stance) { stance_ = stance; }

  // Set once the session has been chosen as a victim.
  const std::optional<catalog::Deadlock>& verdict() const { return verdict_; }
  // Whether that is why a statement failed.
  bool caused(const Error& error) const { return verdict_ && error.sqlstate() == "57014"; }
  Error error() const;
  // Waits until no cancel can hit a later statement, and clears the verdict.
  Task<> recover();

 private:
  void forget();
  void report(catalog::Stall stall);
  void become_victim(catalog::Deadlock deadlock);

  Participants& participants_;
  backend::Borrower& borrower_;
  int samples_ = 0;
  std::int64_t since_ = 0;
  catalog::Stall::Stance stance_ = catalog::Stall::Stance::ordinary;
  catalog::Stall reported_;
  std::shared_ptr<DeadlockWatch*> addressee_;  // Of verdicts on the latest report.
  std::optional<catalog::Deadlock> verdict_;
  std::weak_ptr<void> cancels_;  // Alive while any is on its way.
};

}  // namespace shoal::transaction
