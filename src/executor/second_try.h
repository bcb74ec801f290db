#pragma once

#include "executor/context.h"
#include "executor/held_back_rows.h"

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
  void release_rows() { rows_.release(); }
  bool mends(const Error& error) const;
  Task<> roll_back();

 private:
  Context& context_;
  Portal& portal_;
  HeldBackRows rows_;
};

}  // namespace shoal::executor
