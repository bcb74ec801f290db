#pragma once

#include <libpq-fe.h>

#include <map>
#include <string>

#include "catalog/control.h"

namespace shoal::metastore {

// libpq's connection options, by keyword.
using Options = std::map<std::string, std::string>;

// Frees the list. Empty values are left out.
Options take_options(PQconninfoOption* list);
// The error leaves the text out, as it may hold a password.
Options parse_options(const std::string& url);
std::string format_options(const Options& options);

// Where a server is, and how the administrator logs in to it.
struct Address {
  Options options;
  // Tried when the password file has no entry for the server, or one that the server refuses.
  std::string fallback_password;
  // The session is a user's, and keeps the settings of its role.
  bool is_users = false;
};
using Addresses = std::map<ShardId, Address>;

// A shard's address. What its URL leaves out, but for the host and port, is taken from `home`.
Address shard_address(const std::string& url, const Options& home);

catalog::Endpoint endpoint_of(const Options& options);

}  // namespace shoal::metastore
