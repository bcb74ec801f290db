#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <functional>
#include <string>
#include <string_view>

namespace shoal {

struct StringHash {
  using is_transparent = void;
  using is_avalanching = void;
  std::size_t operator()(std::string_view text) const {
    return std::hash<std::string_view>{}(text);
  }
};

// Looks up by string_view without a copy. An insert moves the values.
template <typename T>
using StringMap = boost::unordered_flat_map<std::string, T, StringHash, std::equal_to<>>;

}  // namespace shoal
