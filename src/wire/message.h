#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/bytes.h"

// The framing of PostgreSQL's protocol. Malformed input throws 08P01.
namespace shoal::wire {

constexpr std::size_t kHeaderSize = 5;
constexpr std::size_t kLargestMessage = (1U << 30) - 1;  // As in PostgreSQL.

// Borrows its bytes.
struct Message {
  std::string_view whole;

  char type() const { return whole[0]; }
  std::string_view body() const { return whole.substr(kHeaderSize); }
};

[[noreturn]] void throw_bad_length();

// The first message of `bytes`, or nothing until all of it is there.
inline std::optional<Message> peek(std::string_view bytes, std::size_t limit = kLargestMessage) {
  if (bytes.size() < kHeaderSize) return std::nullopt;
  const std::size_t length = load_big<std::uint32_t>(&bytes[1]);
  if (length < 4 || length > limit) throw_bad_length();
  if (bytes.size() <= length) return std::nullopt;
  return Message{bytes.substr(0, length + 1)};
}

// Removes the first of a run of whole messages.
inline Message pop(std::string_view& messages) {
  const Message first = *peek(messages);
  messages.remove_prefix(first.whole.size());
  return first;
}

class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}

  char byte() { return bytes(1)[0]; }
  std::uint16_t int16() { return load_big<std::uint16_t>(&bytes(2)[0]); }
  std::uint32_t int32() { return load_big<std::uint32_t>(&bytes(4)[0]); }
  std::string_view bytes(std::size_t count);
  std::string_view string();
  // A length and that many bytes; nothing for NULL.
  std::optional<std::string_view> value();
  std::string_view rest() const { return rest_; }
  void expect_end() const;

 private:
  std::string_view rest_;
};

// Appends one message, whose length it fills in when it is destroyed.
class Writer {
 public:
  // Start-up messages have no type: pass 0.
  Writer(std::string& out, char type) : out_(out) {
    if (type != 0) out_ += type;
    length_at_ = out_.size();
    out_.append(4, '\0');
  }
  Writer(const Writer&) = delete;
  ~Writer() { store_big(&out_[length_at_], static_cast<std::uint32_t>(out_.size() - length_at_)); }

  Writer& byte(char value) {
    out_ += value;
    return *this;
  }
  Writer& int16(std::size_t value) {
    append_big(out_, static_cast<std::uint16_t>(value));
    return *this;
  }
  Writer& int32(std::size_t value) {
    append_big(out_, static_cast<std::uint32_t>(value));
    return *this;
  }
  Writer& bytes(std::string_view value) {
    out_ += value;
    return *this;
  }
  Writer& string(std::string_view value) { return bytes(value).byte('\0'); }
  Writer& value(std::optional<std::string_view> value) {
    return value ? int32(value->size()).bytes(*value) : int32(UINT32_MAX);
  }

 private:
  std::string& out_;
  std::size_t length_at_;
};

inline void write(std::string& out, char type, std::string_view body = {}) {
  Writer(out, type).bytes(body);
}

}  // namespace shoal::wire
