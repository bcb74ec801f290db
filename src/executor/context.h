#pragma once

#include "executor/client.h"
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
  std::string shared_answer;
  // Code has set something by a name that the router cannot know, so only home has it.
  bool has_unknown_settings = false;
};

}  // namespace shoal::executor
