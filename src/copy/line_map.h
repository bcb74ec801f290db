#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

namespace shoal::copy {

// The client's numbers for the lines that one shard was sent last. Lines count from 1.
class LineMap {
 public:
  static constexpr std::size_t kCapacity = std::size_t{1} << 20;

  bool empty() const { return count_ == 0; }

  // Adds a frame that is the client's lines `first` to `last`, and `count` lines to the shard.
  // Errors in a row's values are reported at its last line.
  void add(std::uint64_t first, std::uint64_t last, std::uint64_t count) {
    for (std::uint64_t i = 1; i <= count; ++i, ++count_) {
      if (count_ < kCapacity) ring_.emplace_back();
      ring_[count_ % kCapacity] = i == count ? last : std::min(first + i - 1, last);
    }
  }

  std::optional<std::uint64_t> find(std::uint64_t line) const {
    if (line == 0 || line > count_ || count_ - line >= kCapacity) return std::nullopt;
    return ring_[(line - 1) % kCapacity];
  }

 private:
  std::vector<std::uint64_t> ring_;
  std::uint64_t count_ = 0;
};

}  // namespace shoal::copy
