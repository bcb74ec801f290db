#pragma once

#include <string>

#include "catalog/catalog.h"

namespace shoal::executor {

// User types have other OIDs on each shard, and clients know the home shard's. This rewrites them,
// inside binary arrays and records too.
class OidTranslator {
 public:
  enum class Direction { to_home, from_home };

  OidTranslator(const catalog::Catalog& catalog, ShardId shard, Direction direction);

  bool needed() const { return !types_.empty(); }
  Oid type(Oid oid) const;
  // Only towards home.
  Oid relation(Oid oid) const;
  // Whether a binary value of the home shard's `type` can hold OIDs.
  bool holds_oids(Oid type) const;
  // Rewrites one in place. Malformed bytes are left for a server to refuse.
  void value(std::span<char> bytes, Oid type, int depth = 0) const;

 private:
  // Rewrites the OID that starts `bytes`, and returns the home shard's.
  Oid rewrite(std::span<char> bytes) const;
  // Rewrites the length-prefixed value that starts `bytes`, and returns what follows it.
  std::span<char> member(std::span<char> bytes, Oid type, int depth) const;

  const catalog::Catalog& catalog_;
  const catalog::OidMap& types_;
  const catalog::OidMap& relations_;
  Direction direction_;
};

}  // namespace shoal::executor
