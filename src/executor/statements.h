#pragma once

#include <map>
#include <memory>
#include <string>

#include "executor/cursors.h"
#include "executor/plan_cache.h"
#include "transaction/transaction.h"
#include "wire/protocol.h"

namespace shoal::executor {

// A statement that a client has prepared, by Parse or by PREPARE.
struct ClientStatement {
  PlannedPtr planned;
  std::shared_ptr<const Description> description;  // What it is bound to return; may be null.
  backend::ProfilePtr when_parsed;                 // Of a named one, until its times are pinned.
  std::size_t counted_bytes = 0;
};

// Plans a session's statements in its present context, and keeps its prepared ones.
class Statements {
 public:
  Statements(PlanCache& cache, transaction::Transaction& transaction)
      : cursors(transaction), cache_(cache), transaction_(transaction) {}

  std::shared_ptr<Scope> scope();
  // Call when temporary objects may have changed.
  void forget_own_plans() { own_scope_.reset(); }

  Task<PlannedPtr> plan(std::string_view sql, std::span<const Oid> types = {});
  Task<std::vector<std::string_view>> split(std::string_view text);
  // Fills in `planned.description`, from `shard` if it is about a cursor there.
  Task<> describe(Planned& planned);

  Task<Description> ask_shard(ShardId shard, const catalog::Catalog& catalog,
                              backend::Statement statement);

  // Plans it again if the catalog or the settings have changed. As in PostgreSQL, that fails if
  // its result would no longer be what the client was told.
  Task<> revalidate(ClientStatement& statement);
  bool is_valid(const ClientStatement& statement);

  // Throws if a named one exists.
  ClientStatement& add(std::string_view name, ClientStatement statement);
  // Throws if there is none.
  ClientStatement& find(std::string_view name);
  void remove(std::string_view name);
  void remove_named();

  Cursors cursors;

 private:
  Task<> explain_syntax_error(std::string_view sql, Error ours);

  PlanCache& cache_;
  transaction::Transaction& transaction_;
  // The scope last used, and the settings that it was found for.
  std::weak_ptr<Scope> shared_scope_;
  std::shared_ptr<Scope> own_scope_;  // With temporary tables or uncommitted DDL.
  backend::ProfilePtr scope_profile_;
  ClientStatement unnamed_;
  std::map<std::string, ClientStatement, std::less<>> named_;
  std::size_t named_bytes_ = 0;
};

// A server tells statements, and portals, apart by this much of their names.
inline std::string_view significant_part(std::string_view name) {
  return name.substr(0, 63);
}

Error in_failed_transaction();
Error cannot_be_run(std::string_view portal);
void check_count(const wire::Bind& bind, std::size_t required);
// Throws unless the plan may run in the transaction's present state.
void check_runnable(const planner::Plan& plan, const transaction::Transaction& transaction);

}  // namespace shoal::executor
