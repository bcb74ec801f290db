#include "changes/lsn.h"

#include <fmt/format.h>

#include <charconv>

#include "base/error.h"

namespace shoal::changes {

Lsn parse_lsn(std::string_view text) {
  const auto half = [text](std::string_view digits) {
    std::uint32_t number = 0;
    const auto parsed = std::from_chars(digits.data(), digits.data() + digits.size(), number, 16);
    if (parsed.ec != std::errc() || parsed.ptr != digits.data() + digits.size()) {
      throw Error("08P01", fmt::format("\"{}\" is no position in a log", text));
    }
    return Lsn{number};
  };
  const std::size_t slash = text.find('/');
  return half(text.substr(0, slash)) << 32 |
         half(slash == std::string_view::npos ? "" : text.substr(slash + 1));
}

std::string format_lsn(Lsn lsn) {
  return fmt::format("{:X}/{:X}", lsn >> 32, lsn & UINT32_MAX);
}

}  // namespace shoal::changes
