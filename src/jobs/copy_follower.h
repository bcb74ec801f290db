#pragma once

#include "jobs/copy_writer.h"

namespace shoal::jobs {

// What one second copy has left to do: the rows that the log has named, and a pass over all rows.
// A scan mends them, and its place is stored. A verification only compares them.
class CopyFollower {
 public:
  CopyFollower(Shards& shards, const std::string& copy, const std::string& catalog_version);

  void replan(const std::string& catalog_version);
  // Learns from home of its scan, and of its jobs.
  void read_orders();
  void note_changes(const std::vector<Identity>& identities);
  void scan_again();

  // One batch of each kind. Says whether more can be done at once. An error that concerns only this
  // copy is recorded, and holds up no other.
  bool work();
  bool has_backlog() const { return !dirty_.empty(); }
  bool is_swamped() const;

  // Called when the ends of the shards' logs are noted, and when the logs have been read up to
  // there.
  void note_mark();
  void reach_mark(const std::string& moment);

 private:
  // A row that differs is no fault if the log then tells of it.
  struct Verification {
    std::string job;
    std::optional<Identity> after = Identity();
    std::set<Identity> suspects;
    bool is_overfull = false;
    bool is_marked = false;
  };

  void level_dirty();
  void pass_page();
  bool may_pass() const;
  void suffer(const Error& error);

  Shards& shards_;
  std::string copy_;
  CopyWriter writer_;
  std::set<Identity> dirty_;
  std::optional<Identity> scanned_;  // As shoal.copy_scan has it.
  std::optional<Verification> verification_;
  bool is_paused_ = false;
  std::int64_t max_rate_ = 0;
  metastore::Clock::time_point next_try_, next_page_;
};

}  // namespace shoal::jobs
