#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <string>
#include <thread>

#include "metastore/connection.h"

namespace shoal::metastore {

// A thread that repeats a step until it is destroyed. A failure is logged once, however often it
// recurs in a row.
class Worker {
 public:
  using Step = std::function<void(const std::stop_token&)>;

  // `job` completes "could not ..." in the log.
  Worker(std::string job, Duration pause, Step step);

  // Cuts the present or the next pause short.
  void wake();
  // Waits for the step that is running, which should heed its token.
  void stop();

 private:
  void loop(const std::stop_token& stop);

  const std::string job_;
  const Duration pause_;
  const Step step_;
  std::mutex mutex_;
  std::condition_variable_any woken_;
  bool is_woken_ = false;
  std::jthread thread_;
};

}  // namespace shoal::metastore
