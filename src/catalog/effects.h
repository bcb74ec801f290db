#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/string_map.h"

namespace shoal::catalog {

// What running some code may do, judged from its text and that of all it calls. Errs towards true.
struct Effects {
  bool unshareable = false;       // Could tell, or show, that other clients share its transaction.
  bool writes = false;            // May change rows.
  bool uses_sharded = false;      // Reads or writes a distributed table.
  bool uses_geo = false;          // One whose rows must stay in their regions.
  bool writes_reference = false;  // Changes a reference table.
  bool sends_errands = false;     // May leave work for other shards, so needs a block.
  bool notifies = false;          // NOTIFY or pg_notify.
  bool calls_routed = false;      // A statement that calls a function routed by an argument.
  bool fires_once = false;        // A statement whose triggers need it to be on one shard.
  bool changes_schema = false;    // Runs DDL on objects that are not temporary.
  bool dynamic_sql = false;       // Runs SQL that is put together at run time.
  bool needs_home = false;        // Advisory locks, setval, large objects, OIDs, home tables.
  bool needs_primary = false;     // A replica could refuse it, or answer otherwise.
  bool draws = false;        // nextval, which a function on any shard can call through a router.
  bool borrows_ids = false;  // A statement whose own text calls it there.
  bool holds_state = false;  // May take or drop something that pins a connection.
  bool reads_sequence_state = false;  // currval, lastval, setseed: state that no query shows.
  bool recalls_ids = false;       // A statement whose triggers call the first two on its shards.
  bool changes_settings = false;  // SET or set_config, of the names in `settings`...
  bool unnamed_settings = false;  // ...or of names that the text does not show.
  std::vector<std::string> settings;  // Lower case.
  std::string home_hint;              // How to be rid of one cause of `needs_home`, if it is known.

  void add(const Effects& other);
  // Records a change of `name`. An empty name counts as unnamed, as do all past the 16th.
  void add_setting(std::string_view name);
  // Unless it is a sharded table's trigger.
  bool runs_at_home() const { return needs_home || reads_sequence_state; }
  // False if an errand could run the code on the home shard, with nothing for the router to do.
  bool outlasts_errand() const { return writes_reference || holds_state || reads_sequence_state; }
  bool operator==(const Effects&) const = default;
};

struct Catalog;
struct Function;
struct Relation;
using Functions = StringMap<Function>;

// Fills in the effects of pg_catalog's functions, from their names and volatility. set_config gets
// `changes_settings` alone: whoever sees the call knows the name.
void derive_builtin_effects(Functions& builtins);

bool differs_on_replicas(const Relation& relation);

// The effects of a DO block's or a function's body.
Effects effects_of_code(std::string_view body, const Catalog& catalog);

// True if the body queries a home or a sharded table, and so could decide otherwise on each shard.
bool reads_uneven_rows(std::string_view body, const Catalog& catalog);

// Fills in every function's and relation's effects. The last step of loading a catalog.
// A table's own code has `uses_sharded` only if it needs other shards; see locality.h.
void derive_effects(Catalog& catalog);

}  // namespace shoal::catalog
