#include "executor/inner_query.h"

#include "executor/executor.h"

namespace shoal::executor {

Task<> bind_inner_query(Context& context, const Portal& outer, sql::Span span, Portal& inner) {
  std::vector<Oid> types;
  for (const Value& value : outer.bind.values) {
    types.push_back(value.type);
    inner.message += value.bytes.value_or("");
  }
  try {
    inner.statement = co_await context.statements.plan(
        outer.text().substr(span.begin, span.end - span.begin), types);
    co_await context.statements.describe(*inner.statement);
  } catch (Error& error) {
    shift_position(error, outer.text().substr(0, span.begin), context);
    throw;
  }
  if (inner.statement->description->parameters.size() > types.size()) {
    throw Error("42P02", "there is no parameter $" + std::to_string(types.size() + 1));
  }
  inner.bind.values = outer.bind.values;
  std::string_view copied = inner.message;
  for (Value& value : inner.bind.values) {
    if (!value.bytes) continue;
    value.bytes = copied.substr(0, value.bytes->size());
    copied.remove_prefix(value.bytes->size());
  }
  inner.transaction = context.transaction.serial();
}

}  // namespace shoal::executor
