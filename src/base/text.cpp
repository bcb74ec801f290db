#include "base/text.h"

#include <boost/algorithm/hex.hpp>

namespace shoal {
namespace {

std::string quoted(std::string_view text, char quote, std::string_view doubled) {
  std::string result(1, quote);
  for (const char c : text) {
    if (doubled.find(c) != std::string_view::npos) result += c;
    result += c;
  }
  return result += quote;
}

}  // namespace

std::string lowercase(std::string_view text) {
  std::string result(text);
  for (char& c : result) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return result;
}

std::string quote_literal(std::string_view text) {
  const bool escapes = text.find('\\') != std::string_view::npos;
  return (escapes ? "E" : "") + quoted(text, '\'', "'\\");
}

std::string quote_name(std::string_view name) {
  return quoted(name, '"', "\"");
}

std::string from_hex(std::string_view hex) {
  return boost::algorithm::unhex(std::string(hex));
}

}  // namespace shoal
