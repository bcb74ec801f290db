#pragma once

#include <libpq-fe.h>

#include <functional>
#include <map>
#include <string>

#include "auth/url.h"
#include "catalog/control.h"

namespace shoal::metastore {

using auth::format_options;
using auth::Options;
using auth::parse_options;
using auth::take_options;

// Where a server is, and how the administrator logs in to it.
struct Address {
  Options options;
  // Tried when the password file has no entry for the server, or one that the server refuses.
  std::string fallback_password;
  // The session is a user's, and keeps the settings of its role.
  bool is_users = false;

  // Set if it stands for a shard's primary, whichever server that is.
  std::shared_ptr<const catalog::ShardServers> servers;
  std::string shard_name;
  std::function<Address()> renew;
};
using Addresses = std::map<ShardId, Address>;

// A shard's address. What its URL leaves out, but for the host and port, is taken from `home`.
Address shard_address(const std::string& url, const Options& home);

// Throws for an option that the data path cannot honour.
catalog::Endpoint endpoint_of(const Options& options);

}  // namespace shoal::metastore
