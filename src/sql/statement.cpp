#include "sql/statement.h"

#include <algorithm>

#include "base/text.h"

namespace shoal::sql {

bool Option::enabled() const {
  const std::string word = lowercase(value.value_or("on"));
  return word != "false" && word != "off" && word != "0";
}

const Option* find_option(const std::vector<Option>& options, std::string_view name) {
  const auto found = std::ranges::find(options.rbegin(), options.rend(), name, &Option::name);
  return found == options.rend() ? nullptr : &*found;
}

bool is_enabled(const std::vector<Option>& options, std::string_view name) {
  const Option* option = find_option(options, name);
  return option != nullptr && option->enabled();
}

}  // namespace shoal::sql
