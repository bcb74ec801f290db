#include "catalog/unpack.h"

#include <nlohmann/json.hpp>

namespace shoal::catalog {

// Backslashes are doubled, and other bytes than ASCII are written as \ooo.
nlohmann::json unpack(std::string_view packed) {
  std::string text;
  text.reserve(packed.size());
  for (std::size_t at = 0; at < packed.size(); ++at) {
    if (packed[at] != '\\') {
      text += packed[at];
    } else if (packed.at(at + 1) == '\\') {
      text += packed[++at];
    } else {
      text += static_cast<char>(std::stoi(std::string(packed.substr(at + 1, 3)), nullptr, 8));
      at += 3;
    }
  }
  return nlohmann::json::parse(text);
}

}  // namespace shoal::catalog
