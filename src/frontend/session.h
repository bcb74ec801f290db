#pragma once

#include <memory>

#include "executor/context.h"
#include "frontend/extended_query.h"
#include "frontend/simple_query.h"
#include "frontend/worker.h"

namespace shoal::frontend {

// A client that has logged in: reads its messages, one after another, until it leaves.
class Session {
 public:
  Session(Worker& worker, executor::Client& client, backend::Borrower& borrower,
          backend::Account& account, std::shared_ptr<const backend::Greeting> greeting);

  // Throws the fatal error, if any, that ended the session.
  Task<> run(CancelKey key);
  void cancel(const std::shared_ptr<void>& until_done);
  void end_after_transaction();
  // Call now and then: an idle session gives up the buffers of its last answer.
  void release_memory();
  // Call at DeadlockWatch's interval.
  void sample_wait();

 private:
  Task<> serve();
  Task<> handle(wire::Message message);
  Task<> recover(Error error);
  Task<> listen_everywhere();
  void while_idle();
  void send_parameters();
  void send_notifications();
  void send_ready();

  executor::Context context_;
  executor::Client& client_;
  SimpleQuery simple_;
  ExtendedQuery extended_;
  std::shared_ptr<const backend::Greeting> greeting_;
  backend::ProfilePtr reported_;  // The settings that the client knows of.
  bool idle_ = true;
  bool is_between_transactions_ = true, is_leaving_ = false;
  bool skipping_to_sync_ = false;
};

}  // namespace shoal::frontend
