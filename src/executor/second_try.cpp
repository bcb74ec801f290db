#include "executor/second_try.h"

namespace shoal::executor {
namespace {

constexpr std::size_t kMostKeptBytes = 64 << 10;

}  // namespace

SecondTry::SecondTry(Context& context, Portal& portal)
    : context_(context),
      portal_(portal),
      diversion_(std::in_place, context.client, [this](const wire::Message& row) { take(row); }) {
  context.transaction.deadlocks().take_stance(catalog::Stall::Stance::gives_way);
}

SecondTry::~SecondTry() {
  context_.transaction.deadlocks().take_stance(catalog::Stall::Stance::ordinary);
}

void SecondTry::take(const wire::Message& row) {
  rows_ += row.whole;
  if (is_possible_ && rows_.size() <= kMostKeptBytes) return;
  is_possible_ = false;
  context_.transaction.deadlocks().take_stance(catalog::Stall::Stance::ordinary);
  context_.client.forward(std::exchange(rows_, {}));
}

void SecondTry::release_rows() {
  diversion_.reset();
  context_.client.forward(rows_);
}

bool SecondTry::mends(const Error& error) const {
  return is_possible_ && context_.transaction.deadlocks().caused(error);
}

Task<> SecondTry::roll_back() {
  co_await context_.transaction.deadlocks().recover();
  context_.transaction.deadlocks().restart();
  co_await context_.start_over(portal_);
  portal_.held_rows.clear();
  portal_.held_sent = 0;
}

}  // namespace shoal::executor
