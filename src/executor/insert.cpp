// INSERT ... VALUES whose rows go to several shards, or need values from the home shard first.

#include <algorithm>

#include "base/oids.h"
#include "executor/actions.h"
#include "executor/enlist.h"
#include "executor/position.h"

namespace shoal::executor {
namespace {

using planner::Piece;
using transaction::Participant;

using oid::kText;

// A piece keeps the client's parameter numbers, so those that it lacks need a type and no bytes.
class PieceRunner {
 public:
  PieceRunner(Context& context, Portal& portal) : context_(context), portal_(portal) {}

  Task<Rows> evaluate(const Piece& piece, Participant& home) {
    send(piece, home, {});
    try {
      co_return (co_await home.connection->result()).rows;
    } catch (Error& error) {
      locate(error, piece);
      throw;
    }
  }

  Task<Outcome> insert(const Piece& piece, Participant& member, std::string* hold) {
    send(piece, member,
         {.result_formats = portal_.bind.result_formats,
          .describe = context_.client.owes_description});
    try {
      co_return co_await relay_answer(context_, portal_, member, hold);
    } catch (Error& error) {
      locate(error, piece);
      throw;
    }
  }

 private:
  void send(const Piece& piece, Participant& member, Request request) {
    const auto required = std::max(piece.uses_parameter.size(), portal_.statement->types.size());
    if (portal_.bind.values.size() != required) context_.client.acknowledge_parse();
    check_count(portal_.bind, required);
    std::vector<Value> values = portal_.bind.values;
    std::vector<Oid> types;
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (i >= piece.uses_parameter.size() || !piece.uses_parameter[i]) values[i] = {.type = kText};
      types.push_back(values[i].type);
    }
    request.statement = {piece.sql, types};
    request.values = values;
    send_request(*member.connection, portal_.catalog(), request, context_.client);
  }

  void locate(Error& error, const Piece& piece) const {
    restore_position(error, piece, portal_.text(),
                     context_.transaction.profile()->get("client_encoding"));
  }

  Context& context_;
  Portal& portal_;
};

// Apart from the INSERT, an expression's parameters could be taken for other types.
Task<> resolve_types(Context& context, Portal& portal) {
  auto& values = portal.bind.values;
  if (std::ranges::all_of(values, &Value::type)) co_return;
  co_await context.statements.describe(*portal.statement);
  const auto& types = portal.statement->description->parameters;
  for (std::size_t i = 0; i < std::min(values.size(), types.size()); ++i) values[i].type = types[i];
}

Task<Outcome> run_split(Context& context, Portal& portal, const planner::InsertRoute& route) {
  PieceRunner runner(context, portal);
  Rows evaluated;
  if (route.evaluation(portal.bind.values)) co_await resolve_types(context, portal);
  if (const auto evaluation = route.evaluation(portal.bind.values)) {
    Participant& home = *co_await enlist_to_evaluate(context, portal, evaluation->sql);
    evaluated = co_await runner.evaluate(*evaluation, home);
  }
  const auto split = route.split(portal.bind.values, evaluated);

  ShardSet shards;
  for (const auto& [shard, piece] : split.pieces) shards.push_back(shard);
  std::ranges::sort(shards);
  shards.erase(std::unique(shards.begin(), shards.end()), shards.end());
  if (split.pieces.size() > 1) context.transaction.open_implicit();
  const auto group = co_await enlist(context, portal, std::move(shards));

  std::vector<std::string> returned(split.row_pieces.empty() ? 0 : split.pieces.size());
  std::uint64_t count = 0;
  for (std::size_t i = 0; i < split.pieces.size(); ++i) {
    const auto& [shard, piece] = split.pieces[i];
    const auto outcome =
        co_await runner.insert(piece, context.participants().held().at(shard),
                               returned.empty() ? &portal.held_rows : &returned[i]);
    count += wire::tag_count(outcome.tag).value_or(0);
  }
  if (!returned.empty())
    portal.held_rows = in_source_order({returned.begin(), returned.end()}, split.row_pieces);
  if (needs_follow_up(portal.plan())) co_await follow_up(context, portal, *group.front());
  portal.tag = "INSERT 0 " + std::to_string(count);
  co_return co_await send_held_rows(context, portal);
}

}  // namespace

std::string in_source_order(std::vector<std::string_view> returned,
                            const std::vector<std::size_t>& row_pieces) {
  std::string rows;
  for (const std::size_t piece : row_pieces) {
    if (!returned[piece].empty()) rows += wire::pop(returned[piece]).whole;
  }
  for (const auto rest : returned) rows += rest;
  return rows;
}

Task<Outcome> run(Context& context, Portal& portal, const planner::Insert& insert) {
  if (const auto shard = insert.route->whole(portal.bind.values)) {
    return run_on_shards(context, portal, {*shard});
  }
  return run_split(context, portal, *insert.route);
}

}  // namespace shoal::executor
