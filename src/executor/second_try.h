#pragma once

#include "executor/context.h"

namespace shoal::executor {

// A row is stored before its values are checked on other shards, so two writers of one value can
// deadlock where one server would queue them. A write that is a whole transaction then begins
// again. Until its checks have passed, its rows are kept from the client.
class SecondTry {
 public:
  SecondTry(Context& context, Portal& portal);
  SecondTry(const SecondTry&) = delete;
  ~SecondTry();

  // Call once the write has passed. There is no second try after it.
  void release_rows();
  bool mends(const Error& error) const;
  Task<> roll_back();

 private:
  void take(const wire::Message& row);

  Context& context_;
  Portal& portal_;
  std::string rows_;
  bool is_possible_ = true;
  std::optional<Client::Diversion> diversion_;
};

}  // namespace shoal::executor
