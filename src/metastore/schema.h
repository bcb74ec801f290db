#pragma once

#include <string>

#include "base/error.h"
#include "metastore/connection.h"
#include "placement/keyspace.h"

namespace shoal::metastore {

// What all shards of one cluster have in common.
struct Identity {
  std::string id;
  std::string secret;
};

bool has_schema(Connection& server);

bool reads_format_of(Connection& server);
Error needs_later_release();

// Throws if the database is part of no cluster, or of one that is newer than this program.
int read_format(Connection& server);

// Throws if the database is no home shard.
Identity read_identity(Connection& home);

std::string make_secret();
std::string schema_owner(Connection& server);

// Throws unless the server is recent enough, and the administrator may do a router's work on it.
void require_usable_server(Connection& server);

// Creates schema shoal, owned by the current role, inside the caller's transaction.
void install_schema(Connection& server, const Identity& cluster, ShardId shard);

}  // namespace shoal::metastore
