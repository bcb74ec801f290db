#pragma once

#include "executor/context.h"

// The executor's entry points. After an error the caller must fail the transaction.
namespace shoal::executor {

// Runs a portal, or goes on with a suspended one. The caller ends the answer with the outcome, and
// ends the transaction when the protocol says so.
Task<Outcome> execute(Context& context, Portal& portal);

// For a portal whose Execute does not follow at once: a read takes its snapshot now, as it would
// on one server.
Task<> open(Context& context, Portal& portal);

// Frees what a suspended portal holds, and makes it fresh.
void close(Context& context, Portal& portal);

// Answers Describe for a portal that SQL has opened.
Task<> describe_cursor(Context& context, std::string_view name);
// Does nothing unless DECLARE has opened it.
Task<> close_cursor(Context& context, std::string_view name);

// The protocol's FunctionCall, which large objects use.
Task<> call_function(Context& context, std::string_view body);

// Carries what the statement has left for other shards.
Task<> finish_errands(Context& context);

// What a client is told instead of kStalePlan.
Error placement_changed();

// Moves an error's position past `before`, the text that stood ahead of its statement.
// The shard may have had other text `in_place_of` it.
void shift_position(Error& error, std::string_view before, const Context& context,
                    std::string_view in_place_of = {});

}  // namespace shoal::executor
