#pragma once

#include "executor/context.h"

// One function for each kind of plan. Each sends the client all but the message that ends its
// answer, which may have to wait for the commit.
namespace shoal::executor {

// rows.cpp
Task<Outcome> run(Context& context, Portal& portal, const planner::Routed& routed);
// The same on `shards`, whatever look-up or moving rows there are.
Task<Outcome> run_routed(Context& context, Portal& portal, const planner::Routed& routed,
                         ShardSet shards);
// As `run_on_shards`, but over shared connections if it may.
Task<Outcome> run_unchanged(Context& context, Portal& portal, ShardSet shards);
// Runs the portal's text unchanged, and concatenates the answers. No shards: any one.
Task<Outcome> run_on_shards(Context& context, Portal& portal, ShardSet shards);
// Sends rows from `portal.held_rows`, whose statement ended with `portal.tag`.
Task<Outcome> send_held_rows(Context& context, Portal& portal);
Task<Outcome> resume(Context& context, Portal& portal);
// Binds a read on its shards, and leaves it suspended before its first row.
Task<> open_on_shards(Context& context, Portal& portal, ShardSet shards);

// sums.cpp
Task<Outcome> add_up(Context& context, Portal& portal, ShardSet shards);

// insert.cpp
Task<Outcome> run(Context& context, Portal& portal, const planner::Insert& insert);
// Takes a row of each of `row_pieces` in turn, and then the rest. ORMs match RETURNING's rows to
// their objects by position.
std::string in_source_order(std::vector<std::string_view> returned,
                            const std::vector<std::size_t>& row_pieces);

// copy_in.cpp
Task<Outcome> run(Context& context, Portal& portal, const planner::CopyIn& copy);

// copy_out.cpp
Task<Outcome> run(Context& context, Portal& portal, const planner::CopyOut& copy);

// copy_across.cpp
Task<Outcome> copy_across(Context& context, const Portal& portal, const planner::CopyOut& plan);

// declare.cpp
Task<Outcome> run(Context& context, Portal& portal, const planner::DeclareCursor& declare);

// use_cursor.cpp
Task<Outcome> run(Context& context, Portal& portal, const planner::UseCursor& use);

// explain.cpp
Task<Outcome> run(Context& context, Portal& portal, const planner::Explain& explain);

// schema.cpp
Task<Outcome> run(Context& context, Portal& portal, const planner::Broadcast& ddl);
Task<Outcome> run(Context& context, Portal& portal, const planner::Administer& call);

// create_as.cpp
Task<Outcome> run(Context& context, Portal& portal, const planner::CreateAs& create);
Task<Outcome> run(Context& context, Portal& portal, const planner::Refresh& refresh);

// transaction_control.cpp
Task<Outcome> run(Context& context, Portal& portal, const planner::TransactionControl& control);

// session_state.cpp
Task<Outcome> run(Context& context, Portal& portal, const planner::Set& set);
Task<Outcome> run(Context& context, Portal& portal, const planner::DiscardAll& discard);
Task<Outcome> run(Context& context, Portal& portal, const planner::Listen& listen);
Task<Outcome> run(Context& context, Portal& portal, const planner::Release& release);

// sql_prepare.cpp
Task<Outcome> run(Context& context, Portal& portal, const planner::Prepare& prepare);
Task<Outcome> run(Context& context, Portal& portal, const planner::Execute& execute);
// Turns the portal into one for the prepared statement.
Task<> bind_prepared(Context& context, Portal& portal, const planner::Execute& execute);
Task<Outcome> run(Context& context, Portal& portal, const planner::Deallocate& deallocate);

}  // namespace shoal::executor
