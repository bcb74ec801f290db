#include "backend/sampler.h"

#include <algorithm>

#include "base/random.h"

namespace shoal::backend {
namespace {

// Samples thin out only as they add up, so that no figure rests on a handful of them.
constexpr std::uint64_t kStatementsPerStride = 512;
constexpr std::uint64_t kLongestStride = 64;
constexpr std::uint64_t kSecondsRemembered = 20;
constexpr std::size_t kMostKeptSamples = 1 << 14;

}  // namespace

// A fixed gap could keep step with a client's cycle of statements.
std::uint32_t Sampler::pick_this() {
  const std::uint32_t weight = stride_;
  seen_ = std::min(seen_ + weight, 2 * kLongestStride * kStatementsPerStride);
  stride_ = static_cast<std::uint32_t>(
      std::clamp<std::uint64_t>(seen_ / kStatementsPerStride, 1, kLongestStride));
  countdown_ = static_cast<std::uint32_t>(random_between(1, 2 * stride_ - 1));
  return weight;
}

void Sampler::keep(catalog::Sample sample) {
  if (kept_.size() < kMostKeptSamples) kept_.push_back(std::move(sample));
}

void Sampler::hand_over(catalog::SampleInbox& inbox) {
  seen_ -= seen_ / kSecondsRemembered;
  if (kept_.empty()) return;
  const std::size_t count = kept_.size();
  inbox.deliver(std::exchange(kept_, {}));
  kept_.reserve(count + count / 2);
}

}  // namespace shoal::backend
