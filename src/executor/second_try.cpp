#include "executor/second_try.h"

namespace shoal::executor {

SecondTry::SecondTry(Context& context, Portal& portal)
    : context_(context), portal_(portal), rows_(context.client, [&context] {
        context.transaction.deadlocks().take_stance(catalog::Stall::Stance::ordinary);
      }) {
  context.transaction.deadlocks().take_stance(catalog::Stall::Stance::gives_way);
}

SecondTry::~SecondTry() {
  context_.transaction.deadlocks().take_stance(catalog::Stall::Stance::ordinary);
}

bool SecondTry::mends(const Error& error) const {
  return !rows_.have_left() && context_.transaction.deadlocks().caused(error);
}

Task<> SecondTry::roll_back() {
  co_await context_.transaction.deadlocks().recover();
  context_.transaction.deadlocks().restart();
  co_await context_.start_over(portal_);
  portal_.held_rows.clear();
  portal_.held_sent = 0;
}

}  // namespace shoal::executor
