#pragma once

#include <functional>

#include "executor/context.h"

// A statement's snapshots on several shards, which see each commit on all of them or on none.
namespace shoal::executor {

// Queues the messages that take one shard's snapshot: Parse and Bind for a query.
using Binder = std::function<void(backend::Connection&)>;

// Calls `bind` for each member until their snapshots make one cut, closing the portal or cursor
// `name` in between. No row has been read by then. The caller must send each member a Sync before
// it waits for anything, unless they are in a block.
Task<> bind_at_one_cut(Context& context, const transaction::Group& group, std::string_view name,
                       const Binder& bind);

// Likewise, with one request for all.
Task<> bind_at_one_cut(Context& context, const Portal& portal, const transaction::Group& group,
                       const Request& request);

// Executes what was so bound, and ends the exchange.
void send_bound(backend::Connection& connection, const catalog::Catalog& catalog,
                const Request& request);

}  // namespace shoal::executor
