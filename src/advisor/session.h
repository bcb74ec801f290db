#pragma once

#include <chrono>
#include <nlohmann/json.hpp>
#include <string>

#include "base/error.h"
#include "metastore/connection.h"

namespace shoal::advisor {

// A connection that cannot write, gives way to locks, and uses one core for a limited time.
// Its settings end with each query, so none is left on a connection that a pooler shares.
class Session {
 public:
  Session(const std::string& url, std::chrono::seconds statement_timeout);

  // The query gives one value. NULL is the empty text.
  std::string text(const std::string& query, const Row& parameters = {});
  nlohmann::json json(const std::string& query, const Row& parameters = {});

 private:
  metastore::Connection connection_;
  std::string begin_;
};

// Why a part of the advice has to be left out. Throws the error if the connection is lost.
std::string reason_to_skip(const Error& error);

}  // namespace shoal::advisor
