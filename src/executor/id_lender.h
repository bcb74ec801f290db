#pragma once

#include <memory>

#include "backend/borrower.h"
#include "placement/keyspace.h"

namespace shoal::executor {

struct Context;

// Answers the shards that ask for an id in the middle of a session's statement. See
// metastore/sql/lent_ids.sql.
class IdLender {
 public:
  IdLender(Context& context, backend::Borrower& borrower);
  IdLender(const IdLender&) = delete;
  ~IdLender() { borrower_.on_id_wanted = nullptr; }

 private:
  backend::Borrower& borrower_;
  std::shared_ptr<Context*> context_;  // An answer may outlast the session.
};

}  // namespace shoal::executor
