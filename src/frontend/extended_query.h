#pragma once

#include <string_view>

#include "executor/context.h"

namespace shoal::frontend {

// Parse, Bind, Describe, Execute and Close. The shard is known only once the parameters are, so a
// run of these messages is gathered, and goes out as one exchange when its Execute comes.
class ExtendedQuery {
 public:
  explicit ExtendedQuery(executor::Context& context) : context_(context), client_(context.client) {}

  Task<> handle(wire::Message message);

  // Whether `message` breaks off the run, so that the answers owed must be given without an
  // Execute.
  bool must_answer_before(const wire::Message& message) const;
  Task<> answer();
  // After an error.
  void abandon();

  void drop_unnamed();
  void drop_portals();

 private:
  Task<> parse(std::string_view body);
  Task<> bind(std::string_view body);
  Task<> describe(std::string_view body);
  Task<> execute(std::string_view body);
  Task<> close(std::string_view body);

  Task<> describe_statement(executor::ClientStatement& statement);
  executor::Portal& new_portal(std::string_view name);
  executor::Portal& find_portal(std::string_view name);

  executor::Context& context_;
  executor::Client& client_;
  executor::Portal unnamed_;
  executor::Portal* gathered_ = nullptr;  // The portal that the answers owed are about.
};

}  // namespace shoal::frontend
