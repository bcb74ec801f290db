#pragma once

#include "executor/client.h"
#include "executor/portal.h"
#include "executor/shared_reads.h"
#include "executor/statements.h"
#include "transaction/transaction.h"

namespace shoal::executor {

// All that running a session's statements needs.
struct Context {
  Context(Client& session_client, backend::Borrower& session_borrower, backend::Account& role,
          backend::ProfilePtr startup, PlanCache& plans, SharedReads& reads)
      : client(session_client),
        borrower(session_borrower),
        account(role),
        shared_reads(reads),
        transaction(role, session_borrower, std::move(startup)),
        statements(plans, transaction) {}

  transaction::Participants& participants() { return transaction.participants(); }

  Client& client;
  backend::Borrower& borrower;
  backend::Account& account;
  SharedReads& shared_reads;
  transaction::Transaction transaction;
  Statements statements;
  std::map<std::string, Portal, std::less<>> portals;  // The named ones.
  std::string shared_answer;

  // Of the client's statement in hand; see supervision.h.
  struct Running {
    int depth = 0;
    bool spans_shards = false;
    bool warned = false;
    std::size_t bytes_from_steps = 0;
  };
  Running running;
};

}  // namespace shoal::executor
