#include "cli/toml_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "cli/remedies.h"

namespace shoal::cli {
namespace {

constexpr std::uintmax_t kMaxBytes = 16 * 1024;

Error error_at(const std::string& path, const toml::source_region& where, std::string_view text) {
  if (where.begin.line == 0) return Error("F0000", fmt::format("{}: {}", path, text));
  return Error("F0000", fmt::format("{}:{}: {}", path, where.begin.line, text));
}

}  // namespace

TomlFile::TomlFile(std::string path) : path_(std::move(path)) {
  std::error_code failure;
  const auto size = std::filesystem::file_size(path_, failure);
  if (failure) {
    throw Error("F0000", fmt::format("could not read {}: {}", path_, failure.message()))
        .hint("Give the path of a TOML file.");
  }
  if (size > kMaxBytes) {
    throw Error("F0000", fmt::format("{} is larger than {} bytes", path_, kMaxBytes))
        .hint("Check that this is the file you meant.");
  }
  try {
    table_ = toml::parse_file(path_);
  } catch (const toml::parse_error& error) {
    throw error_at(path_, error.source(), error.description())
        .hint("The file must be readable TOML, with lines such as: pool_size = 32");
  }
}

template <typename T>
std::optional<T> TomlFile::get(std::string_view key, std::string_view expected) {
  known_.emplace_back(key);
  if (!table_.contains(key)) return std::nullopt;
  if (auto value = table_[key].value_exact<T>()) return value;
  throw mistake(key, fmt::format("{} must be {}", key, expected));
}

std::optional<std::string> TomlFile::text(std::string_view key) {
  return get<std::string>(key, "a string in quotes");
}

std::optional<std::string> TomlFile::path(std::string_view key) {
  const auto name = text(key);
  if (!name) return std::nullopt;
  if (name->empty() || name->find('\0') != std::string::npos) {
    throw mistake(key, fmt::format("{} must be the path of a file", key));
  }
  return std::filesystem::path(path_).parent_path() / *name;
}

std::optional<bool> TomlFile::flag(std::string_view key) {
  return get<bool>(key, "true or false");
}

std::optional<std::int64_t> TomlFile::number(std::string_view key, std::int64_t least,
                                             std::int64_t most) {
  const auto expected = fmt::format("a whole number from {} to {}", least, most);
  const auto value = get<std::int64_t>(key, expected);
  if (value && (*value < least || *value > most)) {
    throw mistake(key, fmt::format("{} must be {}", key, expected));
  }
  return value;
}

void TomlFile::refuse_other_keys() const {
  for (const auto& [key, value] : table_) {
    if (std::find(known_.begin(), known_.end(), key.str()) != known_.end()) continue;
    const std::string guess = suggest(key.str(), known_);
    throw mistake(key.str(), fmt::format("unknown key \"{}\"", key.str()))
        .hint(guess.empty() ? fmt::format("The keys are {}.", fmt::join(known_, ", ")) : guess);
  }
}

Error TomlFile::mistake(std::string_view key, std::string_view message) const {
  return error_at(path_, table_.find(key)->first.source(), message);
}

}  // namespace shoal::cli
