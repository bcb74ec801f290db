#include "wire/message.h"

#include "base/error.h"

namespace shoal::wire {

void throw_bad_length() {
  // There is no telling where the next message begins.
  throw Error("08P01", "invalid message length").fatal();
}

std::string_view Reader::bytes(std::size_t count) {
  if (count > rest_.size()) throw Error("08P01", "insufficient data left in message");
  const auto taken = rest_.substr(0, count);
  rest_.remove_prefix(count);
  return taken;
}

std::string_view Reader::string() {
  const auto end = rest_.find('\0');
  if (end == std::string_view::npos) throw Error("08P01", "invalid string in message");
  return bytes(end + 1).substr(0, end);
}

std::optional<std::string_view> Reader::value() {
  const auto length = int32();
  if (length == UINT32_MAX) return std::nullopt;
  return bytes(length);
}

void Reader::expect_end() const {
  if (!rest_.empty()) throw Error("08P01", "invalid message format");
}

}  // namespace shoal::wire
