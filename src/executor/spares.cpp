#include "executor/spares.h"

#include "executor/later_editor.h"

namespace shoal::executor {

bool may_meet_spares(const Portal& portal) {
  using namespace planner;
  if (!portal.catalog().has_spares) return false;
  const Plan& plan = portal.plan();
  if (const auto* routed = std::get_if<Routed>(&plan.action)) {
    return plan.effects.uses_sharded &&
           (routed->keyless || routed->route->shards(portal.bind.values).size() > 1);
  }
  return !is_any<Insert, Broadcast, CopyIn, Set, TransactionControl>(plan);
}

void hide_spares(Context& context, const transaction::Group& group) {
  const auto rewrite = [scope = context.statements.scope()](std::string_view sql,
                                                            std::uint64_t id) {
    return scope->without_spares(sql, id);
  };
  for (const transaction::Participant* member : group)
    edit_later(context, *member->connection, rewrite);
}

std::shared_ptr<const Rewritten> hide_spares(Context& context, const Portal& portal,
                                             Request& request) {
  if (!may_meet_spares(portal)) return nullptr;
  backend::Statement& statement = request.statement;
  auto hidden = context.statements.scope()->without_spares(statement.sql, statement.id);
  if (hidden) statement = {hidden->piece.sql, statement.types, hidden->id};
  return hidden;
}

}  // namespace shoal::executor
