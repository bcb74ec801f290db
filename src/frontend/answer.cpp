#include "frontend/answer.h"

namespace shoal::frontend {

using namespace wire::from_server;

void send_outcome(executor::Context& context, const executor::Outcome& outcome) {
  using End = executor::Outcome::End;
  auto& client = context.client;
  client.describe();
  client.forward(context.transaction.notices);
  context.transaction.notices.clear();
  if (outcome.end == End::complete) {
    wire::Writer(client.stream().output(), kCommandComplete).string(outcome.tag);
  } else {
    client.send(outcome.end == End::suspended ? kPortalSuspended : kEmptyQuery);
  }
}

}  // namespace shoal::frontend
