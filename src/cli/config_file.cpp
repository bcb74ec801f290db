#include "cli/config_file.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "cli/config_key.h"

namespace shoal::cli {
namespace {

bool is_port(std::string_view text) {
  std::uint16_t port = 0;
  const auto [end, failure] = std::from_chars(text.begin(), text.end(), port);
  return failure == std::errc() && end == text.end();
}

void check_tls_keys(const TomlFile& file, const frontend::Config& config) {
  const bool certificate = !config.tls_certificate.empty(), key = !config.tls_key.empty();
  if (certificate == key && (key || !config.tls_required.value_or(false))) return;
  const auto* given = certificate ? "tls_certificate" : key ? "tls_key" : "tls_required";
  throw file.mistake(given, "TLS needs both tls_certificate and tls_key");
}

}  // namespace

frontend::Config ConfigSource::read() const {
  frontend::Config config;
  if (path) {
    TomlFile file(*path);
    for (const ConfigKey& key : config_keys()) key.read(file, config);
    file.refuse_other_keys();
    check_tls_keys(file, config);
  }
  apply_command_line(config);
  if ((config.requires_tls() || config.http_requires_tls()) && config.tls_certificate.empty()) {
    const auto& address = config.requires_tls() ? config.listen : *config.http;
    throw Error("F0000", fmt::format("cannot listen on {} without TLS", address.host))
        .hint(
            "Give tls_certificate and tls_key in the config file. On a network that you trust, "
            "tls_required = false there allows plain connections.");
  }
  return config;
}

ConfigSource::Reloaded ConfigSource::reload(const frontend::Config& running) const {
  Reloaded result{read()};
  for (const ConfigKey& key : config_keys()) {
    if (!key.differs(running, result.config)) continue;
    (key.needs_restart ? result.awaiting_restart : result.changed).push_back(key.name);
    if (key.needs_restart) key.copy(running, result.config);
  }
  return result;
}

frontend::ListenAddress parse_listen_address(std::string_view address) {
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
  const auto found = net::resolve(std::string(host), std::string(port));
  return {std::string(host), std::string(port), std::ranges::all_of(found, net::is_loopback)};
}

}  // namespace shoal::cli
