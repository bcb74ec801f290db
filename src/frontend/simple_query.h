#pragma once

#include "executor/context.h"
#include "sql/shape.h"

namespace shoal::frontend {

// The Query message: one or more statements as text.
class SimpleQuery {
 public:
  explicit SimpleQuery(executor::Context& context) : context_(context) {}

  Task<> run(std::string_view body);

 private:
  bool lift(std::string_view text);
  Task<> run_each(std::string text);
  Task<> run_portal(bool alone, bool last);

  executor::Context& context_;
  // Members, so that their memory serves query after query.
  sql::Shape shape_;
  executor::Portal portal_;
};

}  // namespace shoal::frontend
