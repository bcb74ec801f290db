#pragma once

#include <CLI/CLI.hpp>
#include <functional>
#include <list>
#include <memory>
#include <string>

#include "cli/console.h"

namespace shoal::cli {

// Declares a command that is a client of a router. Most call one SQL function, whose parameters
// are the command's arguments and options.
class Command {
 public:
  Command(CLI::App& parent, const std::string& name, const std::string& purpose);

  // The function's next parameter.
  Command& argument(const std::string& name, const std::string& help);
  // One for which the word "off" stands for NULL.
  Command& argument_or_off(const std::string& name, const std::string& help);
  // A parameter that has a default. "max_rate" is given as --max-rate.
  Command& option(const std::string& parameter, const std::string& type, const std::string& help);
  Command& limits_rate();
  Command& moves_keys();

  // One of these ends the declaration.
  void runs(std::function<void(Console&, const Call&)> action);
  void lists(const std::string& query, const std::string& when_empty);
  void calls(const std::string& function);
  // For a function that returns a job.
  void starts(const std::string& function);
  Command& waits_for_job();

  CLI::App& app;

 private:
  struct Given {
    std::string parameter;  // Empty for an argument.
    std::optional<std::string> value;
    bool may_be_off = false;
  };
  struct Request {
    ConsoleOptions console;
    std::list<Given> given;
  };

  const std::shared_ptr<Request> request_ = std::make_shared<Request>();
};

// A command that only holds others.
CLI::App& add_group(CLI::App& app, const std::string& name, const std::string& purpose);

}  // namespace shoal::cli
