#pragma once

#include <boost/endian/conversion.hpp>
#include <concepts>
#include <cstring>
#include <string>

// Integers in network byte order.
namespace shoal {

template <std::integral T>
T load_big(const char* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return boost::endian::big_to_native(value);
}

template <std::integral T>
void store_big(char* to, T value) {
  value = boost::endian::native_to_big(value);
  std::memcpy(to, &value, sizeof value);
}

template <std::integral T>
void append_big(std::string& to, T value) {
  char bytes[sizeof value];
  store_big(bytes, value);
  to.append(bytes, sizeof bytes);
}

}  // namespace shoal
