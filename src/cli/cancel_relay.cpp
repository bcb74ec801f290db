#include "cli/cancel_relay.h"

#include <map>
#include <thread>

namespace shoal::cli {
namespace {

using Cancels = std::map<std::string, std::shared_ptr<frontend::Cancel>>;  // By their ids on home.

constexpr metastore::Duration kRelayPoll{5};
constexpr metastore::Duration kRelayRetry{100};
constexpr metastore::Duration kRelayRest{1000};
// After this, the sender lets its connection go.
constexpr metastore::Duration kSenderRest{10'000};

void keep_only(Cancels& cancels, const Rows& listed) {
  Cancels kept;
  for (const Row& row : listed) kept.insert(cancels.extract(*row[0]));
  cancels = std::move(kept);
}

}  // namespace

CancelRelay::CancelRelay(const metastore::Membership& membership, frontend::Router& router)
    : membership_(membership),
      router_(router),
      sender_("pass a cancel request on", {}, [this](const std::stop_token& stop) { send(stop); }),
      receiver_("listen for cancel requests", kRelayRetry,
                [this](const std::stop_token& stop) { receive(stop); }) {}

metastore::Connection CancelRelay::connect(const std::stop_token& stop) const {
  return {membership_.address_of(membership_.snapshot()->shards.at(kHomeShard)),
          metastore::kBriefTimeout, stop};
}

void CancelRelay::send(const std::stop_token& stop) {
  metastore::Connection home = connect(stop);
  Cancels sent;
  while (!stop.stop_requested()) {
    auto strays = router_.stray_cancels().take(sent.empty() ? kSenderRest : kRelayPoll, stop);
    if (strays.empty() && sent.empty()) return;
    for (auto& request : strays) {
      const std::string id =
          home.value("SELECT shoal.ask_cancel($1, $2, $3)",
                     {membership_.router_id(), std::to_string(request->key.process),
                      std::to_string(request->key.secret)});
      if (!id.empty()) sent[id] = std::move(request);
    }
    keep_only(sent, home.query("SELECT shoal.unanswered_cancels($1)", {membership_.router_id()}));
  }
}

void CancelRelay::receive(const std::stop_token& stop) {
  metastore::Connection home = connect(stop);
  home.never_reconnect();
  home.run("LISTEN shoal_cancel");
  Cancels taken;
  while (!stop.stop_requested()) {
    const Rows asked = home.query("SELECT * FROM shoal.cancels_for($1)", {membership_.router_id()});
    keep_only(taken, asked);
    bool is_busy = false;
    for (const Row& row : asked) {
      auto& request = taken[*row[0]];
      if (!request) {
        const auto number = [&](int at) {
          return static_cast<std::uint32_t>(std::stoul(*row[at]));
        };
        request.reset(new frontend::Cancel{{number(1), number(2)}, true});
        router_.cancel(request);
        is_busy = true;
      } else if (request.use_count() > 1) {
        is_busy = true;
      } else if (request->has_found_session) {
        home.query("SELECT shoal.answer_cancel($1)", {*row[0]});
      }
    }
    // Any role may notify, so the pause comes in any case.
    std::this_thread::sleep_for(kRelayPoll);
    if (!is_busy) home.await_notification(kRelayRest);
  }
}

}  // namespace shoal::cli
