#include "metastore/worker.h"

#include <fmt/format.h>

#include <utility>

#include "base/log.h"

namespace shoal::metastore {

Worker::Worker(std::string job, Duration pause, Step step)
    : job_(std::move(job)),
      pause_(pause),
      step_(std::move(step)),
      thread_([this](const std::stop_token& stop) { loop(stop); }) {}

void Worker::wake() {
  const std::scoped_lock lock(mutex_);
  is_woken_ = true;
  woken_.notify_one();
}

void Worker::stop() {
  thread_ = {};
}

void Worker::loop(const std::stop_token& stop) {
  std::string last_failure;
  while (!stop.stop_requested()) {
    try {
      step_(stop);
      last_failure.clear();
    } catch (const std::exception& failure) {
      if (last_failure != failure.what() && !stop.stop_requested()) {
        log::warning(fmt::format("could not {}: {}", job_, failure.what()));
      }
      last_failure = failure.what();
    }
    std::unique_lock lock(mutex_);
    woken_.wait_for(lock, stop, pause_, [this] { return std::exchange(is_woken_, false); });
  }
}

}  // namespace shoal::metastore
