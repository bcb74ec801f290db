#pragma once

#include <array>
#include <cstdint>

#include "types/encoding.h"

namespace shoal::copy {

// How far to step at each byte, so that the tail of a character in an encoding such as SJIS is not
// taken for a backslash or a delimiter.
class CharacterSteps {
 public:
  explicit CharacterSteps(const types::Encodings& encodings) {
    steps_.fill(1);
    // An SQL_ASCII server converts nothing, and so reads byte by byte.
    if (!types::embeds_ascii(encodings.client) || encodings.server == "SQL_ASCII") return;
    for (std::size_t byte = 0x80; byte < steps_.size(); ++byte) {
      const std::string sample = static_cast<char>(byte) + std::string("aaa");
      const std::size_t others = types::count_characters(sample, encodings.client) - 1;
      steps_[byte] = static_cast<std::uint8_t>(sample.size() - others);
    }
  }

  std::size_t operator[](char first) const { return steps_[static_cast<unsigned char>(first)]; }

 private:
  std::array<std::uint8_t, 256> steps_{};
};

}  // namespace shoal::copy
