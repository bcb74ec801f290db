#pragma once

#include "executor/client.h"
#include "executor/id_lender.h"
#include "executor/ids.h"
#include "executor/portal.h"
#include "executor/shared_reads.h"
#include "executor/shared_writes.h"
#include "executor/statements.h"
#include "transaction/transaction.h"

namespace shoal::executor {

// All that running a session's statements needs.
struct Context {
  Context(Client& session_client, backend::Borrower& session_borrower, backend::Account& role,
          backend::ProfilePtr startup, PlanCache& plans, SharedReads& reads, SharedWrites& writes)
      : client(session_client),
        borrower(session_borrower),
        account(role),
        shared_reads(reads),
        shared_writes(writes),
        transaction(role, session_borrower, std::move(startup)),
        statements(plans, transaction) {
    transaction.on_undo = [this](std::uint64_t moment) {
      statements.cursors.remove_since(moment);
      // A failed transaction's portals last until it ends.
      if (!transaction.failed()) drop_portals_since(moment);
    };
  }

  transaction::Participants& participants() { return transaction.participants(); }

  // Rolls back a statement that is a whole transaction, and keeps its portal for another run.
  Task<> start_over(Portal& portal) {
    co_await transaction.rollback();
    portal.transaction = transaction.serial();
  }

  // Null unless the transaction has an open portal of this name.
  Portal* find_portal(std::string_view name) {
    const auto found = portals.find(name);
    if (found == portals.end()) return nullptr;
    Portal& portal = found->second;
    return portal.statement && portal.transaction == transaction.serial() ? &portal : nullptr;
  }
  // For portals that the shards have dropped. One of them may be running, so they stay in place.
  void drop_portals_since(std::uint64_t moment) {
    for (auto& [name, portal] : portals) {
      if (portal.moment >= moment) portal.transaction = UINT64_MAX;
    }
  }

  Client& client;
  backend::Borrower& borrower;
  backend::Account& account;
  SharedReads& shared_reads;
  SharedWrites& shared_writes;
  transaction::Transaction transaction;
  Statements statements;
  DrawnIds drawn_ids;
  IdLender id_lender{*this, borrower};
  std::map<std::string, Portal, std::less<>> portals;  // The named ones.
  std::string shared_answer;

  // Of the client's statement in hand; see supervision.h.
  struct Running {
    int depth = 0;
    int tier = 1;  // As EXPLAIN numbers them.
    bool spans_shards = false;
    bool warned = false;
    bool looks_up = false;       // By a global index, which shoal.cross_shard lets pass.
    bool probes = false;         // For one row. The shards that lack it do not count as used.
    bool knows_row_ids = false;  // Its only row's ids are all that its home connection has drawn.
    bool opened_for_gates = false;  // Its transaction was untouched until it entered them.
    std::size_t bytes_from_steps = 0;
    ShardSet without_spills;  // See residency.h.
  };
  Running running;
};

}  // namespace shoal::executor
