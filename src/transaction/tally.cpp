#include "transaction/tally.h"

namespace shoal::transaction {
namespace {

constexpr std::string_view kTallyPortal = "shoal_tallies";
constexpr backend::Statement kReadTallies{
    "SELECT shoal.read_tallies()", {}, backend::own_id(backend::OwnStatement::read_tallies)};

}  // namespace

void Bracket::ask(backend::Connection& connection) {
  connection.send_parse(kReadTallies);
  connection.send_bind(kTallyPortal, kReadTallies.id, {}, wire::kAllBinary);
  connection.send_execute(kTallyPortal, 1);
  connection.send_close_portal(kTallyPortal);
}

void Bracket::take(const wire::Message& row) {
  take(wire::Reader(row.body().substr(2)).value().value_or(""));
}

void Bracket::take(std::string_view tallies) {
  after_.clear();
  wire::Reader entries(tallies);
  while (!entries.rest().empty()) {
    const std::size_t first = kPeersInBlock * entries.int16(), end = first + kPeersInBlock;
    entries.int32();
    if (after_.size() < end) after_.resize(end);
    for (std::size_t peer = first; peer < end; ++peer)
      after_[peer] = load_big<std::uint64_t>(&entries.bytes(8)[0]);
  }
  if (!std::exchange(is_read_, true)) before_ = after_;
}

bool is_one_cut(std::span<const Bracket> brackets) {
  const auto of = [](const Bracket::Tallies& tallies, const Bracket& peer) {
    return peer.shard_ < tallies.size() ? tallies[peer.shard_] : 0;
  };
  for (const Bracket& one : brackets) {
    for (const Bracket& other : brackets) {
      const std::uint64_t tally = of(one.after_, other);
      if (tally != of(one.before_, other) || tally != of(other.after_, one)) return false;
    }
  }
  return true;
}

Task<bool> tallies_agree(std::span<backend::Connection* const> connections) {
  for (backend::Connection* connection : connections) {
    Bracket::ask(*connection);
    connection->sync();
  }
  std::vector<Bracket> brackets;
  for (backend::Connection* connection : connections) {
    Bracket& bracket = brackets.emplace_back(connection->shard());
    while (connection->busy() || connection->broken()) {
      const wire::Message message = co_await connection->next();
      if (message.type() == wire::from_server::kDataRow) bracket.take(message);
    }
  }
  co_return is_one_cut(brackets);
}

}  // namespace shoal::transaction
