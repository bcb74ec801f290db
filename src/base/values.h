#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace shoal {

using Oid = std::uint32_t;

// A value as the protocol carries it. It borrows its bytes.
struct Value {
  std::optional<std::string_view> bytes;  // Absent for NULL.
  bool binary = false;
  Oid type = 0;  // 0 when nobody has said.
};
using Values = std::span<const Value>;
// The protocol counts parameters in 16 bits.
constexpr std::size_t kMaxParameters = 65535;

using Row = std::vector<std::optional<std::string>>;
using Rows = std::vector<Row>;

}  // namespace shoal
