#pragma once

#include "transaction/participants.h"

namespace shoal::transaction {

// Carries a transaction's DDL and administrative calls into the catalog and every shard's guards.
class CatalogChange {
 public:
  explicit CatalogChange(Participants& participants) : participants_(participants) {}

  // Call before each statement that changes the catalog, with the snapshot that planned it.
  Task<> before_statement(catalog::Snapshot planned_with, bool changes_placement = false);
  // The transaction's own catalog lacks its latest changes.
  bool stale() const { return stale_; }
  Task<> refresh();
  // Brings the shards' guards up to date, which checks the rows against new constraints.
  Task<> guard_rows() { return install_map(false); }
  // As `refresh`, but a foreign key's triggers may be put off, so that placing one table after
  // another keeps no writers out. They are owed before the transaction runs anything else.
  Task<> refresh_between_calls();
  bool owes_triggers() const { return owes_triggers_; }
  Task<> admit_shards();
  void rolled_back_to_savepoint();

  bool pending() const { return changed_; }
  // No statement may follow it. A second call does nothing.
  Task<> before_commit();
  // Once it returns, every router plans by the new catalog.
  Task<> after_commit();
  void forget() { changed_ = stale_ = locked_ = exclusive_ = sealed_ = owes_triggers_ = false; }

  // Applies to the other shards what the transaction has done to reference tables on the home one.
  Task<> copy_reference_changes(catalog::Snapshot planned_with);

 private:
  Task<backend::Connection*> home();
  Task<> install_map(bool final);
  Task<> load_own_catalog();
  const std::string& secret() const { return participants_.cluster().control().secret(); }

  Participants& participants_;
  std::string placement_version_;  // The committed one, which the shards check.
  bool changed_ = false, stale_ = false, locked_ = false, exclusive_ = false, sealed_ = false;
  bool owes_triggers_ = false;
};

}  // namespace shoal::transaction
