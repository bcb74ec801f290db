#pragma once

#include <cstdio>
#include <cstdlib>
#include <initializer_list>
#include <string_view>

#include "base/error.h"

// Each target takes any bytes. It may throw Error, and must not crash or break a property.
namespace shoal::fuzz {

class Input {
 public:
  explicit Input(std::string_view bytes) : rest_(bytes) {}

  // 0 once the input has run out.
  unsigned char byte() {
    const std::string_view first = take(1);
    return first.empty() ? 0 : static_cast<unsigned char>(first[0]);
  }
  bool flag() { return byte() % 2 != 0; }
  template <typename T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[byte() % choices.size()];
  }
  std::string_view take(std::size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    return taken;
  }
  std::string_view rest() const { return rest_; }

 private:
  std::string_view rest_;
};

inline void require(bool holds, const char* property) {
  if (holds) return;
  std::fprintf(stderr, "Does not hold: %s\n", property);
  std::abort();
}

void wire_messages(Input input);
void scram_messages(Input input);
void sql_text(Input input);
void copy_data(Input input);
void change_stream(Input input);
void key_values(Input input);

}  // namespace shoal::fuzz
