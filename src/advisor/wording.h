#pragma once

#include <string>
#include <string_view>
#include <vector>

// Numbers and names as a report shows them.
namespace shoal::advisor {

// "60%", "2.5%", "<0.1%".
std::string percent(double share);
// Rounded to a whole number: "30,000".
std::string whole(double number);
inline std::string whole(std::size_t number) {
  return whole(static_cast<double>(number));
}
// "1 shard", "8 shards".
std::string counted(double number, std::string_view noun);

// "a, b and 3 more". There is at least one name.
std::string some_of(const std::vector<std::string>& names, std::size_t most);

// Writes as \uXXXX each character that could steer a terminal, or reorder or break a line.
std::string printable(std::string_view text);
// An SQL literal that means `text`, and is printable as it is.
std::string printable_literal(std::string_view text);

}  // namespace shoal::advisor
