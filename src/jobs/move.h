#pragma once

#include "jobs/mirrors.h"

namespace shoal::jobs {

// Takes one job from wherever it stands to where its keys are served by their new shards.
class Move {
 public:
  Move(Shards& shards, Mirrors& mirrors, std::string job, Meter& meter)
      : shards_(shards),
        home_(shards.home()),
        mirrors_(mirrors),
        job_(std::move(job)),
        meter_(meter) {}

  void run();

 private:
  std::string phase();
  void plan();
  void require_no_obstacles();
  void start_mirrors(bool afresh);
  void catch_up();
  void verify();

  Shards& shards_;
  Connection& home_;
  Mirrors& mirrors_;
  const std::string job_;
  Meter& meter_;
  std::vector<Mirror*> senders_;  // Those with keys to hand over.
  bool has_copied_ = false;
};

// Ends a job whose outcome is served, failed or abandoned, or goes on ending it.
void end_job(Shards& shards, Mirrors& mirrors, const std::string& job, const std::string& outcome);

}  // namespace shoal::jobs
