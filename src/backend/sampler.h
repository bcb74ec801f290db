#pragma once

#include <cstdint>

#include "catalog/samples.h"

namespace shoal::backend {

// Picks which of one thread's statements are counted: all of them while they are few, and otherwise
// some at random, which stand for the rest.
class Sampler {
 public:
  // How many statements the next one stands for; 0 if it is passed over.
  std::uint32_t pick() { return --countdown_ == 0 ? pick_this() : 0; }
  void keep(catalog::Sample sample);
  // Call once a second.
  void hand_over(catalog::SampleInbox& inbox);

 private:
  std::uint32_t pick_this();

  std::uint32_t countdown_ = 1;
  std::uint32_t stride_ = 1;
  std::uint64_t seen_ = 0;  // Lately, judging by the picks.
  catalog::Samples kept_;
};

}  // namespace shoal::backend
