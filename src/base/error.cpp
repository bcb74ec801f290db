#include "base/error.h"

#include <algorithm>

namespace shoal {

Error::Error(std::string_view sqlstate, std::string message)
    : fields_{{'S', "ERROR"}, {'V', "ERROR"}, {'C', std::string(sqlstate)}} {
  set('M', std::move(message));
}

Error& Error::set(char code, std::string value) {
  for (auto& [known, text] : fields_) {
    if (known == code) {
      text = std::move(value);
      return *this;
    }
  }
  fields_.emplace_back(code, std::move(value));
  return *this;
}

void Error::erase(char code) {
  std::erase_if(fields_, [code](const auto& field) { return field.first == code; });
}

std::string_view Error::get(char code) const {
  for (const auto& [known, text] : fields_) {
    if (known == code) return text;
  }
  return "";
}

const char* Error::what() const noexcept {
  return get('M').data();  // NOLINT(bugprone-suspicious-stringview-data-usage): a whole string
}

Error unsupported(std::string message, std::string hint) {
  return Error("0A000", std::move(message)).hint(std::move(hint));
}

}  // namespace shoal
