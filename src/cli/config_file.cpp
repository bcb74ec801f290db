#include "cli/config_file.h"

#include <fmt/core.h>

#include <charconv>
#include <filesystem>

#include "cli/toml_file.h"

namespace shoal::cli {
namespace {

constexpr std::int64_t kLongestTimeout = 7 * 24 * 60 * 60;

bool is_port(std::string_view text) {
  std::uint16_t port = 0;
  const auto [end, failure] = std::from_chars(text.begin(), text.end(), port);
  return failure == std::errc() && end == text.end();
}

void read_listen_address(TomlFile& file, frontend::Config& config) {
  const auto address = file.text("listen");
  try {
    if (address) set_listen_address(config, *address);
  } catch (const Error& error) {
    throw file.mistake("listen", error.what()).hint(std::string(error.get('H')));
  }
}

void read_tls(TomlFile& file, const std::filesystem::path& folder, frontend::Config& config) {
  const auto certificate = file.text("tls_certificate");
  const auto key = file.text("tls_key");
  config.tls_required = file.flag("tls_required").value_or(config.tls_required);
  if (certificate && key) {
    config.tls_certificate = folder / *certificate;
    config.tls_key = folder / *key;
  } else if (certificate || key || config.tls_required) {
    const auto* given = certificate ? "tls_certificate" : key ? "tls_key" : "tls_required";
    throw file.mistake(given, "TLS needs both tls_certificate and tls_key");
  }
}

void read_seconds(TomlFile& file, std::string_view key, std::chrono::seconds& field) {
  field = std::chrono::seconds(file.number(key, 1, kLongestTimeout).value_or(field.count()));
}

}  // namespace

frontend::Config read_config(const std::string& path) {
  TomlFile file(path);
  frontend::Config config;
  read_listen_address(file, config);
  config.threads = file.number("threads", 0, 1024).value_or(config.threads);
  config.pool_size = file.number("pool_size", 1, 10000).value_or(config.pool_size);
  read_seconds(file, "pool_timeout", config.pool_timeout);
  read_seconds(file, "idle_timeout", config.idle_timeout);
  read_seconds(file, "login_timeout", config.login_timeout);
  read_tls(file, std::filesystem::path(path).parent_path(), config);
  file.refuse_other_keys();
  return config;
}

void set_listen_address(frontend::Config& config, std::string_view address) {
  const auto colon = address.rfind(':');
  auto host = address.substr(0, colon);
  const auto port = colon == std::string_view::npos ? "" : address.substr(colon + 1);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  if (host.empty() || host.find_first_of(bracketed ? "[]" : "[]:") != std::string_view::npos ||
      !is_port(port)) {
    throw Error("22023", fmt::format("\"{}\" is not an address to listen on", address))
        .hint("Write HOST:PORT, such as 127.0.0.1:6432 or [::1]:6432, with a port up to 65535.");
  }
  config.listen_host = host;
  config.listen_port = port;
}

}  // namespace shoal::cli
