#pragma once

#include <functional>
#include <span>

#include "cli/toml_file.h"
#include "frontend/config.h"

namespace shoal::cli {

// A key of the config file, and the field that it sets.
struct ConfigKey {
  using Config = frontend::Config;

  // `get(file)` gives the field's value, if the file has the key.
  template <typename Field, typename Get>
  ConfigKey(std::string_view key, Field field, Get get)
      : name(key),
        read([=](TomlFile& file, Config& config) {
          using Value = std::remove_reference_t<decltype(config.*field)>;
          // NOLINTNEXTLINE(bugprone-optional-value-conversion): only some fields are optional.
          if (auto value = get(file)) config.*field = Value(std::move(*value));
        }),
        differs([=](const Config& a, const Config& b) { return !(a.*field == b.*field); }),
        copy([=](const Config& from, Config& to) { to.*field = from.*field; }) {}

  ConfigKey needing_restart() && {
    needs_restart = true;
    return std::move(*this);
  }

  std::string_view name;
  bool needs_restart = false;
  std::function<void(TomlFile&, Config&)> read;
  std::function<bool(const Config&, const Config&)> differs;
  std::function<void(const Config& from, Config& to)> copy;
};

std::span<const ConfigKey> config_keys();

// The kinds of key. A field may be a count or a duration.
template <typename Field>
ConfigKey number_key(std::string_view name, Field field, std::int64_t least, std::int64_t most) {
  return {name, field, [=](TomlFile& file) { return file.number(name, least, most); }};
}

template <typename Field>
ConfigKey seconds_key(std::string_view name, Field field, std::int64_t least = 1) {
  return number_key(name, field, least, std::chrono::seconds(std::chrono::weeks(1)).count());
}

template <typename Field>
ConfigKey flag_key(std::string_view name, Field field) {
  return {name, field, [=](TomlFile& file) { return file.flag(name); }};
}

// Relative to the config file.
template <typename Field>
ConfigKey path_key(std::string_view name, Field field) {
  return {name, field, [=](TomlFile& file) { return file.path(name); }};
}

// `parse` takes the string, and throws Error if it is bad.
template <typename Field, typename Parse>
ConfigKey text_key(std::string_view name, Field field, Parse parse) {
  return {name, field, [=](TomlFile& file) -> std::optional<decltype(parse(std::string()))> {
            const auto text = file.text(name);
            if (!text) return std::nullopt;
            try {
              return parse(*text);
            } catch (const Error& error) {
              throw file.mistake(name, error.what()).hint(std::string(error.get('H')));
            }
          }};
}

}  // namespace shoal::cli
