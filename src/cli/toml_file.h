#pragma once

#include <toml++/toml.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace shoal::cli {

// A flat TOML file. Getters return nothing for an absent key, and throw Error, with the file and
// line, for a value of the wrong type or out of range.
class TomlFile {
 public:
  explicit TomlFile(std::string path);

  std::optional<std::string> text(std::string_view key);
  // Relative to the file.
  std::optional<std::string> path(std::string_view key);
  std::optional<bool> flag(std::string_view key);
  std::optional<std::int64_t> number(std::string_view key, std::int64_t least, std::int64_t most);

  // Throws if the file has a key that no getter asked for.
  void refuse_other_keys() const;
  // An error at the line of `key`, which must be present.
  Error mistake(std::string_view key, std::string_view message) const;

 private:
  template <typename T>
  std::optional<T> get(std::string_view key, std::string_view expected);

  std::string path_;
  toml::table table_;
  std::vector<std::string> known_;
};

}  // namespace shoal::cli
