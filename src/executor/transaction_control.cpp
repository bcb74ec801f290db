// BEGIN, COMMIT, ROLLBACK and savepoints.

#include "executor/actions.h"

namespace shoal::executor {
namespace {

using Block = transaction::Transaction::Block;

void require_block(const Context& context, const std::string& statement) {
  if (context.transaction.block() == Block::opened) return;
  throw Error("25P01", statement + " can only be used in transaction blocks");
}

Task<Outcome> end_transaction(Context& context, const planner::TransactionControl& control) {
  auto& transaction = context.transaction;
  if (control.chain) require_block(context, control.tag + " AND CHAIN");
  if (transaction.block() != Block::opened) {
    context.client.warn("25P01", "there is no transaction in progress");
  }
  if (control.verb == planner::TransactionControl::Verb::rollback || transaction.failed()) {
    co_await transaction.rollback(control.chain);
    co_return Outcome{"ROLLBACK"};
  }
  co_await transaction.commit(control.chain);
  co_return Outcome{control.tag};
}

}  // namespace

Task<Outcome> run(Context& context, Portal&, const planner::TransactionControl& control) {
  auto& transaction = context.transaction;
  context.client.describe();
  switch (control.verb) {
    case planner::TransactionControl::Verb::commit:
    case planner::TransactionControl::Verb::rollback:
      co_return co_await end_transaction(context, control);
    case planner::TransactionControl::Verb::begin:
      if (transaction.block() == Block::opened) {
        context.client.warn("25001", "there is already a transaction in progress");
      }
      co_await transaction.begin(control.modes, control.isolation);
      break;
    case planner::TransactionControl::Verb::savepoint:
      require_block(context, "SAVEPOINT");
      co_await transaction.savepoint(control.savepoint);
      break;
    case planner::TransactionControl::Verb::release:
      require_block(context, "RELEASE SAVEPOINT");
      co_await transaction.release_savepoint(control.savepoint);
      break;
    case planner::TransactionControl::Verb::rollback_to:
      require_block(context, "ROLLBACK TO SAVEPOINT");
      co_await transaction.rollback_to(control.savepoint);
      context.statements.forget_own_plans();
      break;
  }
  co_return Outcome{control.tag};
}

}  // namespace shoal::executor
