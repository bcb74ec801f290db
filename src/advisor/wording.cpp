#include "advisor/wording.h"

#include <fmt/format.h>

#include <boost/locale/utf.hpp>
#include <cmath>
#include <span>

#include "base/text.h"

namespace shoal::advisor {

std::string percent(double share) {
  if (share > 0 && share < 0.001) return "<0.1%";
  const bool is_near_end = (share > 0 && share < 0.0995) || (share >= 0.995 && share < 0.9995);
  return fmt::format("{:.{}f}%", 100 * share, is_near_end ? 1 : 0);
}

std::string whole(double number) {
  return fmt::format("{}", fmt::group_digits(std::llround(std::max(number, 0.0))));
}

std::string counted(double number, std::string_view noun) {
  return fmt::format("{} {}{}", whole(number), noun, std::llround(number) == 1 ? "" : "s");
}

std::string some_of(const std::vector<std::string>& names, std::size_t most) {
  if (names.size() == 1) return names.front();
  const bool fits = names.size() <= most + 1;
  const auto listed = std::span(names).first(fits ? names.size() - 1 : most);
  return fmt::format("{} and {}", fmt::join(listed, ", "),
                     fits ? names.back() : fmt::format("{} more", names.size() - most));
}

std::string printable(std::string_view text) {
  namespace utf = boost::locale::utf;
  std::string shown;
  for (const char* next = text.begin(); next != text.end();) {
    const char* const begin = next;
    const utf::code_point c = utf::utf_traits<char>::decode(next, text.end());
    if (c == utf::illegal || c == utf::incomplete) {
      shown += "\uFFFD";
      next = begin + 1;
    } else if (c < 0x20 || (c >= 0x7F && c < 0xA0) || (c >= 0x2028 && c <= 0x202E) ||
               (c >= 0x2066 && c <= 0x2069)) {
      shown += fmt::format("\\u{:04X}", c);
    } else {
      shown.append(begin, next);
    }
  }
  return shown;
}

std::string printable_literal(std::string_view text) {
  const std::string literal = quote_literal(text);
  const std::string shown = printable(literal);
  return shown == literal || shown.starts_with('E') ? shown : 'E' + shown;
}

}  // namespace shoal::advisor
