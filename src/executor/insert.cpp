// INSERT ... VALUES whose rows go to several shards, or need values from the home shard first.

#include <algorithm>
#include <random>

#include "base/oids.h"
#include "executor/actions.h"
#include "executor/enlist.h"
#include "executor/large_text.h"
#include "executor/position.h"
#include "executor/sampling.h"
#include "executor/sharing.h"
#include "transaction/errands.h"

namespace shoal::executor {
namespace {

using Drawn = planner::InsertRoute::Drawn;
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
    if (is_large(piece.sql)) co_await edit_ahead(context_, {&member}, piece.sql);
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

Task<> run_split(Context& context, Portal& portal, const planner::InsertRoute& route,
                 const Drawn& drawn) {
  PieceRunner runner(context, portal);
  Rows evaluated;
  if (route.evaluation(portal.bind.values)) co_await resolve_types(context, portal);
  if (const auto evaluation = route.evaluation(portal.bind.values)) {
    if (portal.plan().effects.recalls_ids && route.rows() == 1) {
      context.participants().forget_currvals();
      context.running.knows_row_ids = true;
    }
    Participant& home = *co_await enlist_to_evaluate(context, portal, evaluation->sql);
    evaluated = co_await runner.evaluate(*evaluation, home);
  }
  const auto split = route.split(portal.bind.values, evaluated, drawn);

  ShardSet shards;
  for (const auto& [shard, piece] : split.pieces) shards.push_back(shard);
  std::ranges::sort(shards);
  shards.erase(std::unique(shards.begin(), shards.end()), shards.end());
  sample_rows(context, portal, shards, evaluated, drawn);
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
}

const planner::InsertRoute& route_of(const Portal& portal) {
  return *std::get<planner::Insert>(portal.plan().action).route;
}

// The shard, if all rows can go to it with their ids as parameters.
std::optional<ShardId> numbered_shard(const Portal& portal, const Drawn& drawn) {
  const planner::InsertRoute& route = route_of(portal);
  const Piece* piece = route.with_id_parameters();
  if (piece == nullptr || piece->uses_parameter.size() != portal.bind.values.size() ||
      portal.statement->types.size() > portal.bind.values.size()) {
    return std::nullopt;
  }
  for (std::size_t i = 0; i < drawn.size(); ++i) {
    if (route.draws()[i].source.index != 0 && !std::ranges::all_of(drawn[i], &catalog::Id::fresh))
      return std::nullopt;
  }
  return route.only_shard(portal.bind.values, drawn);
}

Task<> run_numbered(Context& context, Portal& portal, ShardId shard, const Drawn& drawn,
                    bool may_run_again) {
  const Planned& planned = *portal.statement;
  const Piece& piece = *route_of(portal).with_id_parameters();
  std::vector<std::string> texts;
  for (const auto& ids : drawn) {
    for (const catalog::Id& id : ids) texts.push_back(std::to_string(id.value));
  }
  std::vector<Value> values = portal.bind.values;
  for (const std::string& text : texts) values.push_back({text});

  // The client's own text is never prepared, so its name is free.
  Request request = request_for(portal, context.client);
  const bool prepares = portal.simple
                            ? !portal.lifted_from.empty()
                            : request.statement.id != 0 || (may_run_again && planned.cached);
  request.statement = {piece.sql, planned.types, prepares ? planned.id : 0};
  request.values = values;
  request.max_rows = 0;
  const auto presence = prepares ? join_writers(context, portal) : nullptr;
  if (presence && presence->is_in_crowd()) {
    if (auto shared = co_await write_shared(context, portal, shard, request, &portal.held_rows)) {
      portal.tag = std::move(shared->tag);
      co_return;
    }
  }
  Participant& member = *(co_await enlist(context, portal, {shard})).front();
  if (is_large(piece.sql)) co_await edit_ahead(context, {&member}, piece.sql);
  send_request(*member.connection, portal.catalog(), request, context.client);
  try {
    portal.tag = (co_await relay_answer(context, portal, member, &portal.held_rows)).tag;
  } catch (Error& error) {
    restore_position(error, piece, planned.sql,
                     context.transaction.profile()->get("client_encoding"));
    throw;
  }
  if (needs_follow_up(portal.plan())) co_await follow_up(context, portal, member);
}

// Leaves the lifted text for the client's own.
Task<> unlift(Context& context, Portal& portal) {
  const auto lifted = portal.statement;
  portal.statement = co_await context.statements.plan(portal.text());
  portal.lifted_from = {};
  portal.bind.values.clear();
  if (!is_any<planner::Insert>(portal.plan()) ||
      route_of(portal).draws() != std::get<planner::Insert>(lifted->plan.action).route->draws()) {
    throw Error(kStalePlan, "the table has changed");
  }
}

Task<> store_rows(Context& context, Portal& portal, const Drawn& drawn, bool may_run_again) {
  auto shard = numbered_shard(portal, drawn);
  if (!portal.lifted_from.empty() && !(shard && may_run_again)) {
    co_await unlift(context, portal);
    shard = numbered_shard(portal, drawn);
  }
  if (shard) sample_rows(context, portal, {*shard}, {}, drawn);
  co_await (shard ? run_numbered(context, portal, *shard, drawn, may_run_again)
                  : run_split(context, portal, route_of(portal), drawn));
}

// Whether the client's own text might have been given another error, or none.
bool may_come_from_lifting(const Error& error) {
  const std::string_view code = error.sqlstate();
  return code.starts_with("22") || code.starts_with("42") || code.starts_with("0A") ||
         !error.get('P').empty() || error.get('W').find('$') != std::string_view::npos;
}

// A lone statement that fails leaves nothing behind, so it can run again with the same ids.
Task<> store_with_ids(Context& context, Portal& portal, const Drawn& drawn) {
  auto& transaction = context.transaction;
  const auto planned = portal.statement;
  const bool may_run_again = transaction.block() == transaction::Transaction::Block::none;
  bool needs_block = route_of(portal).checks(drawn) || planned->ids_are_in_doubt;
  bool may_prepare_again = !portal.named_statement;
  for (;;) {
    if (needs_block) transaction.open_implicit();
    auto failure = co_await failure_of(store_rows(context, portal, drawn, may_run_again));
    if (!failure) break;
    const bool left_errands = !needs_block && failure->sqlstate() == transaction::kUncarriedErrands;
    const bool is_lifted = !portal.lifted_from.empty();
    // DDL that passed the router by has changed the columns that it returns.
    const bool is_outdated =
        failure->get('R') == "RevalidateCachedQuery" && std::exchange(may_prepare_again, false);
    if (!may_run_again ||
        !(left_errands || is_outdated || (is_lifted && may_come_from_lifting(*failure))))
      throw std::move(*failure);
    if (is_outdated) planned->id = context.participants().cluster().unique_number();
    co_await context.start_over(portal);
    portal.held_rows.clear();
    needs_block |= left_errands;
    if (is_lifted) co_await unlift(context, portal);
  }
  planned->ids_are_in_doubt = !drawn.empty() && transaction::has_errands(context.participants());
}

std::vector<catalog::Id> choose_parts(std::int64_t parts, std::size_t count) {
  thread_local std::minstd_rand dice{std::random_device()()};
  std::uniform_int_distribution<std::int64_t> any_part(0, parts - 1);
  std::vector<catalog::Id> chosen(count);
  for (catalog::Id& part : chosen) part.value = any_part(dice);
  return chosen;
}

Task<Outcome> run_rewritten(Context& context, Portal& portal) {
  const auto planned = portal.statement;
  Drawn drawn;
  for (const auto& [source, count] : route_of(portal).draws()) {
    if (source.parts > 0) {
      drawn.push_back(choose_parts(source.parts, count));
    } else {
      drawn.push_back((co_await draw_ids(context, portal, source, count)).list);
    }
  }
  co_await store_with_ids(context, portal, drawn);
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
  return run_rewritten(context, portal);
}

}  // namespace shoal::executor
