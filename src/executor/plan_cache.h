#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "backend/cluster.h"
#include "planner/planner.h"

namespace shoal::executor {

// What the home shard says of a statement.
struct Description {
  std::vector<Oid> parameters;
  std::string rows;  // The body of a RowDescription; empty if there are none.
};

struct Survey;

// A planned statement, which sessions of one thread share.
struct Planned {
  std::string sql;
  std::vector<Oid> types;  // As declared: there may be zeros, or too few.
  planner::Plan plan;
  catalog::Snapshot catalog;
  std::uint64_t scope = 0;
  std::uint64_t id = 0;  // Of its prepared form on the shards.
  bool cached = false;
  std::vector<std::size_t> literals;  // If it was lifted, which literal each parameter is.
  bool is_exact_lift = false;
  bool is_plain_write = false;
  bool has_written = false;      // Such a write has succeeded, so its like can run prepared.
  bool has_valid_shape = false;  // A server has accepted one of the statements that it stands for.

  std::shared_ptr<const Description> description;  // Null until someone needs it.
  std::shared_ptr<Survey> survey;                  // Likewise.
  net::Clock::time_point slow_until;               // It held up a shared connection.
  bool has_sent_errands = false;                   // Though its plan did not expect any.
  bool is_refused_by_replicas = false;             // Likewise.
  bool ids_are_in_doubt = false;                   // Its latest run had to check them.

  bool sends_errands() const { return plan.effects.sends_errands || has_sent_errands; }
};
using PlannedPtr = std::shared_ptr<Planned>;

// A statement as an editor sends it.
struct Rewritten {
  planner::Piece piece;
  std::uint64_t id = 0;  // Of its prepared form on the shards; 0 for none.
};

// Plans for one context: one catalog snapshot, role and set of settings.
class Scope {
 public:
  Scope(backend::Cluster& cluster, planner::Context context);

  const planner::Context& context() const { return context_; }
  std::uint64_t id() const { return id_; }
  std::size_t weight() const { return weight_; }

  PlannedPtr find(std::string_view sql, std::span<const Oid> types);
  // Large statements are planned on another thread.
  Task<PlannedPtr> plan(std::string_view sql, std::span<const Oid> types);
  Task<std::vector<std::string_view>> split(std::string_view text);
  // The plan for all statements of this shape, with its literals as parameters; null for none.
  PlannedPtr lifted(std::string_view text, const sql::Shape& shape);
  // Null if `sql` can meet no spare rows. The result is prepared if `sql` is, under `id`.
  // For a large statement, any thread may call.
  std::shared_ptr<const Rewritten> without_spares(std::string_view sql, std::uint64_t id);

 private:
  PlannedPtr make(std::string sql, std::vector<Oid> types, planner::Plan plan);
  std::string_view text_key(std::string_view sql, std::span<const Oid> types);
  std::string_view lifted_key(std::string_view text, const sql::Shape& shape,
                              const std::vector<std::size_t>& lifted);
  void make_room(std::size_t text_size);

  backend::Cluster& cluster_;
  planner::Context context_;
  std::uint64_t id_;
  StringMap<PlannedPtr> by_text_;
  // By shape, the literals that can be lifted; nothing if the shape cannot be planned that way.
  StringMap<std::optional<std::vector<std::size_t>>> shapes_;
  StringMap<PlannedPtr> by_shape_;  // Keyed by the other literals too.
  StringMap<std::shared_ptr<const Rewritten>> without_spares_;
  std::string key_;
  std::size_t weight_ = 0;  // Roughly the bytes held.
};

planner::Context planning_context(catalog::Snapshot catalog, const backend::Profile& profile);

// One thread's scopes for the newest catalog.
class PlanCache {
 public:
  explicit PlanCache(backend::Cluster& cluster) : cluster_(cluster) {}

  std::shared_ptr<Scope> scope_for(const backend::Profile& profile);
  // `catalog` without its trust in the tenant-local keys that have these tags.
  catalog::Snapshot distrusting(const catalog::Snapshot& catalog,
                                const std::set<std::string>& tags);
  // Call now and then: drops everything if the scopes together have grown too large.
  void trim();

 private:
  backend::Cluster& cluster_;
  catalog::Snapshot catalog_;
  StringMap<std::shared_ptr<Scope>> scopes_;
  catalog::Snapshot trusting_;
  std::map<std::set<std::string>, catalog::Snapshot> distrusting_;  // Made from that.
};

}  // namespace shoal::executor
