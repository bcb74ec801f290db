#include "metastore/address.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/error.h"

namespace shoal::metastore {
namespace {

std::string option(const Options& options, const std::string& keyword,
                   const std::string& otherwise = "") {
  const auto found = options.find(keyword);
  return found == options.end() || found->second.empty() ? otherwise : found->second;
}

// The file that an option names, or else libpq's default for it; empty if it does not exist.
std::string existing_file(const Options& options, const std::string& keyword,
                          const std::string& default_name) {
  const char* home = std::getenv("HOME");
  std::string path =
      option(options, keyword, fmt::format("{}/.postgresql/{}", home ? home : "", default_name));
  return access(path.c_str(), F_OK) == 0 ? path : "";
}

// Clients' connections to shards are not libpq's, and must not be less safe than the URL asks.
void require_honoured(const Options& options) {
  const auto allow_only = [&options](const std::string& keyword,
                                     std::initializer_list<std::string_view> honoured) {
    const std::string value = option(options, keyword);
    if (value.empty() || std::ranges::count(honoured, value) != 0) return;
    throw unsupported(fmt::format("cannot reach a shard with {}={}", keyword, value),
                      "Take it out of the URL, or out of libpq's environment variables.");
  };
  allow_only("gssencmode", {"disable", "prefer"});
  allow_only("requirepeer", {});
  allow_only("require_auth", {"scram-sha-256"});
  allow_only("sslcertmode", {"disable", "allow"});
  allow_only("sslnegotiation", {"postgres"});
  allow_only("min_protocol_version", {"3.0"});
  // libpq takes a list that it cannot read for an empty one.
  for (const char* keyword : {"sslcrl", "sslcrldir"}) {
    const std::string path = option(options, keyword);
    if (path.empty() || access(path.c_str(), R_OK) == 0) continue;
    throw Error("F0000", fmt::format("could not read {} \"{}\"", keyword, path))
        .hint("Put the revocation list there on every router's machine.");
  }
}

}  // namespace

Address shard_address(const std::string& url, const Options& home) {
  Address address{.options = parse_options(url), .fallback_password = option(home, "password")};
  // Empty values, unlike absent ones, keep libpq from reading the environment.
  address.options.insert({{"host", ""}, {"hostaddr", ""}, {"port", "5432"}, {"password", ""}});
  address.options.insert(home.begin(), home.end());
  return address;
}

catalog::Endpoint endpoint_of(const Options& options) {
  require_honoured(options);
  const bool trusts_system = option(options, "sslrootcert") == "system";
  const std::string revoked_folder = option(options, "sslcrldir");
  const bool may_show_certificate = option(options, "sslcertmode") != "disable";
  return {
      .host = option(options, "host", option(options, "hostaddr")),
      .address = option(options, "hostaddr"),
      .port = option(options, "port"),
      .database = option(options, "dbname"),
      .ssl_mode = option(options, "sslmode", "prefer"),
      .channel_binding = option(options, "channel_binding", "prefer"),
      .requires_scram = options.contains("require_auth"),
      .tls = {.root = trusts_system ? "system" : existing_file(options, "sslrootcert", "root.crt"),
              .revoked = revoked_folder.empty() || options.contains("sslcrl")
                             ? existing_file(options, "sslcrl", "root.crl")
                             : "",
              .revoked_folder = revoked_folder,
              .certificate =
                  may_show_certificate ? existing_file(options, "sslcert", "postgresql.crt") : "",
              .key = existing_file(options, "sslkey", "postgresql.key"),
              .key_password = option(options, "sslpassword"),
              .least_version = option(options, "ssl_min_protocol_version"),
              .most_version = option(options, "ssl_max_protocol_version"),
              .sends_name = option(options, "sslsni", "1").starts_with('1')}};
}

}  // namespace shoal::metastore
