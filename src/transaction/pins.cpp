#include "transaction/pins.h"

#include <algorithm>

namespace shoal::transaction {
namespace {

constexpr backend::Statement kFindHeldState{
    .sql =
#include "transaction/held_state.sql.inc"
        ,
    .id = UINT64_MAX,  // Prepared once a connection: pools ask for it at every release.
};

}  // namespace

Task<HeldState> find_held_state(backend::Connection& connection) {
  connection.send_parse(kFindHeldState);
  connection.send_bind("", kFindHeldState.id, {}, {});
  connection.send_execute("", 0);
  connection.sync();
  HeldState state;
  std::string channels;
  for (auto& row : (co_await connection.result()).rows) {
    state.any = true;
    if (row.at(0)) state.temporary_relations.push_back(std::move(*row[0]));
    if (row.at(1)) channels = std::move(*row[1]);
  }
  connection.channels = std::move(channels);
  std::ranges::sort(state.temporary_relations);
  co_return state;
}

}  // namespace shoal::transaction
