#include "executor/fan_out.h"

#include <fmt/core.h>

#include <algorithm>

namespace shoal::executor {
namespace {

bool is_answering(const transaction::Participant* member) {
  return member->connection->busy() || member->connection->broken();
}

}  // namespace

void name_shard(Error& error, const catalog::Catalog& catalog, ShardId shard) {
  if (error.is_fatal()) return;  // The router's own, about the session.
  const std::string_view code = error.sqlstate();
  const std::string& name = catalog.shards[shard].name;
  // NOWAIT's error has the same SQLSTATE, and is about the statement.
  const bool is_lock_timeout = code == "55P03" && error.get('R') == "ProcessInterrupts";
  // Clients tell a cancel from a timeout by the message.
  if (code == "57014" || is_lock_timeout) {
    if (error.get('D').empty())
      error.set('D', fmt::format("The statement was running on shard \"{}\".", name));
  } else if (code.starts_with("53") || code.starts_with("57") || code.starts_with("58") ||
             code.starts_with("XX")) {
    const std::string place = fmt::format(" on shard \"{}\"", name);
    if (!std::string_view(error.what()).ends_with(place)) error.set('M', error.what() + place);
  }
}

bool FanOut::busy() const {
  return std::ranges::any_of(group_, is_answering);
}

std::optional<wire::Message> FanOut::poll(std::size_t member) const {
  if (!is_answering(group_[member])) return std::nullopt;
  try {
    return group_[member]->connection->poll();
  } catch (Error& error) {
    name_shard(error, catalog_, group_[member]->connection->shard());
    throw;
  }
}

std::optional<FanOut::Answer> FanOut::poll() {
  for (std::size_t asked = 0; asked < group_.size(); ++asked) {
    if (const auto message = poll(speaking_)) return Answer{speaking_, *message};
    speaking_ = (speaking_ + 1) % group_.size();
  }
  return std::nullopt;
}

}  // namespace shoal::executor
