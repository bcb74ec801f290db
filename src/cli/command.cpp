#include "cli/command.h"

#include <algorithm>

namespace shoal::cli {

Command::Command(CLI::App& parent, const std::string& name, const std::string& purpose)
    : app(*parent.add_subcommand(name, purpose)) {
  app.add_option("--url", request_->console.url,
                 "libpq connection string of a router [the PG* variables]")
      ->type_name("URL");
  app.add_flag("--json", request_->console.json, "Print JSON");
}

Command& Command::argument(const std::string& name, const std::string& help) {
  app.add_option(name, request_->given.emplace_back().value, help)->type_name("")->required();
  return *this;
}

Command& Command::argument_or_off(const std::string& name, const std::string& help) {
  argument(name, help + ", or off");
  request_->given.back().may_be_off = true;
  return *this;
}

Command& Command::option(const std::string& parameter, const std::string& type,
                         const std::string& help) {
  std::string flag = "--" + parameter;
  std::ranges::replace(flag, '_', '-');
  request_->given.push_back({.parameter = parameter});
  app.add_option(flag, request_->given.back().value, help)->type_name(type);
  return *this;
}

Command& Command::limits_rate() {
  return option("max_rate", "SIZE", "Copy at most this much a second, such as 20MB");
}

Command& Command::moves_keys() {
  return limits_rate().option("keep", "INTERVAL",
                              "Keep the old side current this long, for a revert [1 hour]");
}

Command& Command::waits_for_job() {
  app.add_flag("--no-wait", request_->console.no_wait, "Start the job, and do not wait for it");
  app.footer("The job goes on if this command is interrupted.");
  return *this;
}

void Command::runs(std::function<void(Console&, const Call&)> action) {
  app.callback([request = request_, action = std::move(action)] {
    Call call;
    for (const auto& [parameter, value, may_be_off] : request->given) {
      if (!value) continue;
      if (parameter.empty()) {
        call.arguments.push_back(may_be_off && value == "off" ? std::nullopt : value);
      } else {
        call.options[parameter] = *value;
      }
    }
    Console console(request->console);
    action(console, call);
  });
}

void Command::lists(const std::string& query, const std::string& when_empty) {
  runs([query, when_empty](Console& console, const Call& call) {
    console.show_rows(query, call.arguments, when_empty);
  });
}

void Command::calls(const std::string& function) {
  runs([function](Console& console, const Call& call) {
    console.call(function, call);
    console.show_done();
  });
}

void Command::starts(const std::string& function) {
  waits_for_job().runs([function](Console& console, const Call& call) {
    const std::string job = console.call(function, call);
    job.empty() ? console.show_done() : console.follow(job);
  });
}

CLI::App& add_group(CLI::App& app, const std::string& name, const std::string& purpose) {
  return *app.add_subcommand(name, purpose)->require_subcommand(0, 1);
}

}  // namespace shoal::cli
