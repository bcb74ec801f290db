#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/string_map.h"
#include "base/values.h"
#include "catalog/code.h"
#include "catalog/effects.h"
#include "catalog/foreign_key.h"
#include "placement/directory.h"
#include "placement/keyspace.h"
#include "placement/salt.h"

// An immutable picture of the cluster and its schema, shared between threads.
namespace shoal::catalog {

using OidMap = boost::unordered_flat_map<Oid, Oid>;

struct Shard {
  ShardId id = 0;
  std::string name;
  std::string url;  // Without a password.
  bool is_removed = false;
  // The URLs of its other servers. One of them may have been promoted: see catalog/topology.h.
  std::vector<std::string> replicas;
  // OIDs of user types and relations. Those that are equal on both sides may be absent.
  OidMap types_to_home;
  OidMap types_from_home;
  OidMap relations_to_home;
};

struct Column {
  std::string name;
  Oid type = 0;                // Domains are looked through.
  std::string type_sql;        // Schema-qualified, with its modifier.
  std::string default_sql;     // Schema-qualified; a domain's default counts. Empty for none.
  bool uses_sequence = false;  // By its default or as an identity.
  char identity = 0;           // 'a'lways, by 'd'efault, or 0.
  bool generated = false;
  std::string base_type_sql;  // `type` without a modifier: a cast to it cuts nothing off.
};

// A valid btree or hash index without a predicate: its leading plain columns.
struct Index {
  std::vector<std::size_t> columns;  // Positions in Relation::columns.
  bool unique = false;               // On exactly these columns.
  bool primary = false;
};

// Finds or constrains a sharded table's rows by something else than the key.
struct GlobalIndex {
  enum class Kind {
    unique,
    id,      // Unique, and without entries.
    lookup,  // Not unique.
  };
  std::int64_t id = 0;
  Kind kind = Kind::unique;
  // If it is of one column, whose values are hashed as shard keys are.
  std::optional<std::size_t> column;
};
// Places the entries of global indexes, by the hash of their values.
constexpr std::string_view kIndexKeyspace = "shoal_index";

// The writes to a table that may leave errands for other shards, by Shoal's own triggers.
struct Watch {
  bool inserts = false;
  bool deletes = false;
  std::vector<std::string> columns;  // Of updates.

  bool any() const { return inserts || deletes || !columns.empty(); }
};

// How statements pass over a relation's spare rows; see metastore/sql/hiding.sql.
struct Hiding {
  // A table's is true for its other rows, with $1, $2 and so on for the key's columns. A view's
  // fails if there are any.
  std::string condition;
  std::vector<std::string> roles;  // That may read a table's key, or spell out a view.
};

// Of a table whose writes run no trigger, rule or policy.
struct Plain {
  bool is_referenced = false;  // By a foreign key.
  bool defers_checks = false;  // Of new rows and of observed columns, to the commit.
  // By column, whether a constraint, an index or a generated column could mind a value that it
  // holds only in passing.
  std::vector<bool> is_observed;
};

enum class RelationKind { table, view, materialized_view, sequence, foreign_table, index };
enum class Distribution { home, reference, sharded };

struct Relation {
  std::string schema;
  std::string name;
  RelationKind kind = RelationKind::table;
  Distribution distribution = Distribution::home;
  std::vector<Column> columns;  // In order, without dropped ones.
  std::vector<Index> indexes;
  std::string view_sql;  // A view's or materialized view's query, schema-qualified.
  std::string acts_as;   // A view's owner, unless it reads with its invoker's rights.
  std::vector<ForeignKey> foreign_keys;
  bool row_security = false;
  bool partitioned = false;
  Oid oid = 0;  // On the home shard.

  // Sharded tables and their partitions only.
  std::size_t keyspace = 0;      // Position in Catalog::keyspaces.
  std::vector<std::size_t> key;  // Positions in `columns`.
  std::vector<types::KeyType> key_types;
  placement::Salts salts;  // If there are any, the key's second column is their sub-key.
  std::vector<GlobalIndex> global_indexes;  // Not those of its partitions.

  // SQL that runs when the relation is written: trigger functions as calls, rules, defaults and
  // checks, also those of partitions and of tables that a cascade reaches.
  std::vector<std::string> write_code;
  TableCode code;
  Effects on_read;   // Of a view's query, or of all policies.
  Effects on_write;  // Of any kind.
  Watch watch;
  int insert_watchers = 0;  // The table's own triggers among those.

  // The roles whose rights let a statement spell out the view's query, or name the table's columns
  // whose defaults read the clock. Absent for a view that cannot read the clock, and for a table
  // without column privileges.
  std::optional<std::vector<std::string>> clock_roles;
  std::optional<Plain> plain;
  std::optional<Hiding> hiding;  // While shards may hold spare rows that it would show.

  // Equal for tables whose rows with equal keys lie together. A salted table has its own.
  std::size_t colocation() const { return salts.empty() ? keyspace : ~std::size_t{oid}; }
  // Where in the shard key a column is, if it is.
  std::optional<std::size_t> key_place(std::size_t column) const;
  std::optional<std::size_t> key_place(std::string_view column) const;
};

// All functions of one name, in any schema, taken together.
struct Function {
  bool builtin = false;  // Only pg_catalog has the name.
  bool aggregate = false;
  bool window = false;
  bool returns_set = false;
  char volatility = 'i';            // The worst of 'i', 's' and 'v'.
  std::vector<std::string> bodies;  // Of those not written in C.
  Effects effects;
  std::vector<Routine> routines;  // Users' overloads.
};
using Functions = StringMap<Function>;

struct Schema {
  // The roles that have USAGE. Absent when every role has.
  std::optional<std::vector<std::string>> users;
  StringMap<Relation> relations;
};

// A user type whose binary form holds OIDs, or a domain. All OIDs are the home shard's.
struct Type {
  enum class Kind { array, composite, domain } kind = Kind::array;
  Oid inner = 0;  // The element or base type.
};

struct Catalog {
  std::int64_t version = 0;            // Rises with every committed change.
  std::int64_t placement_version = 0;  // Rises when shards or tables' placements change.
  std::int64_t roles_version = 0;      // Rises when roles or their settings change.
  std::int64_t epoch = 0;              // Rises at each step of a move.
  bool has_spares = false;             // In some keyspace.
  bool has_gates = false;              // Likewise.
  bool has_range_limits = false;       // Some keyspace is split by size.
  std::string database;
  std::string encoding;
  std::vector<Shard> shards;  // By id, and so with those that have been removed.
  std::vector<placement::Keyspace> keyspaces;
  placement::Directories directories;
  StringMap<Schema> schemas;  // System schemas too, their relations by name and kind only.
  Functions functions;        // Users' and extensions'; hides `builtins`, whose traits it includes.
  std::shared_ptr<const Functions> builtins;
  StringMap<std::vector<std::string>> operators;  // Users' operators, and their functions' names.
  boost::unordered_flat_map<Oid, Type> types;
  bool has_sequences = false;
  bool has_deferrable_triggers = false;        // Of users' own.
  std::vector<std::string> transition_tables;  // The names that triggers give them.
  std::vector<std::string> unbound_roles;      // No policy applies to them.
  // For the roles that policies name or exempt, those that have their rights.
  boost::unordered_flat_map<Oid, std::vector<std::string>> role_members;

  const Function* find_function(std::string_view name) const;
  // Without those that have been removed.
  ShardSet all_shards() const;
  // Rises when a shard is added or removed.
  std::size_t roster() const { return 2 * shards.size() - all_shards().size(); }
};
using Snapshot = std::shared_ptr<const Catalog>;

// Reads the result of shoal.builtin_functions().
std::shared_ptr<const Functions> load_builtins(std::string_view json);

// Reads the result of shoal.catalog(). Names and SQL are in UTF-8, whatever the database's
// encoding.
Snapshot load(std::string_view json, std::shared_ptr<const Functions> builtins,
              placement::Directories directories = {});

}  // namespace shoal::catalog
