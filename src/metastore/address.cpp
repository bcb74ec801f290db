#include "metastore/address.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cstdlib>
#include <memory>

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

}  // namespace

Options take_options(PQconninfoOption* list) {
  const std::unique_ptr<PQconninfoOption, decltype(&PQconninfoFree)> owner(list, PQconninfoFree);
  Options options;
  for (; list->keyword != nullptr; ++list) {
    if (list->val != nullptr && *list->val != '\0') options[list->keyword] = list->val;
  }
  return options;
}

Options parse_options(const std::string& url) {
  PQconninfoOption* list = PQconninfoParse(url.c_str(), nullptr);
  if (list == nullptr) {
    throw Error("22023", "the URL is not a valid connection string")
        .hint("Write postgresql://user@host:port/database, or host=... port=... dbname=...");
  }
  return take_options(list);
}

std::string format_options(const Options& options) {
  std::string text;
  for (const auto& [keyword, value] : options) {
    text += fmt::format("{}{}='", text.empty() ? "" : " ", keyword);
    for (const char c : value) {
      if (c == '\\' || c == '\'') text += '\\';
      text += c;
    }
    text += '\'';
  }
  return text;
}

Address shard_address(const std::string& url, const Options& home) {
  Address address{.options = parse_options(url), .fallback_password = option(home, "password")};
  // Empty values, unlike absent ones, keep libpq from reading the environment.
  address.options.insert({{"host", ""}, {"hostaddr", ""}, {"port", "5432"}, {"password", ""}});
  address.options.insert(home.begin(), home.end());
  return address;
}

catalog::Endpoint endpoint_of(const Options& options) {
  return {.host = option(options, "host", option(options, "hostaddr")),
          .address = option(options, "hostaddr"),
          .port = option(options, "port"),
          .database = option(options, "dbname"),
          .ssl_mode = option(options, "sslmode", "prefer"),
          .ssl_root_certificate = existing_file(options, "sslrootcert", "root.crt"),
          .ssl_certificate = existing_file(options, "sslcert", "postgresql.crt"),
          .ssl_key = existing_file(options, "sslkey", "postgresql.key")};
}

}  // namespace shoal::metastore
