#include "cli/doctor.h"

#include <fmt/format.h>

#include <algorithm>

#include "cli/table.h"
#include "doctor/doctor.h"

namespace shoal::cli {
namespace {

constexpr int kFoundErrors = 3;

std::string_view severity_of(const doctor::Finding& finding) {
  return finding.is_error ? "error" : "warning";
}

Json as_json(const doctor::Report& report) {
  Json findings = Json::array();
  for (const doctor::Finding& finding : report.findings) {
    findings.push_back({{"severity", severity_of(finding)},
                        {"shard", report.is_cluster ? Json(finding.shard) : Json()},
                        {"server", finding.server},
                        {"check", finding.check},
                        {"problem", finding.problem},
                        {"remedy", finding.remedy}});
  }
  return {{"is_cluster", report.is_cluster}, {"servers", report.servers}, {"findings", findings}};
}

std::string count_of(std::size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

void print_findings(const doctor::Report& report, std::size_t errors) {
  std::string heading;
  for (const doctor::Finding& finding : report.findings) {
    const std::string place =
        report.is_cluster ? fmt::format("{} at {}", finding.shard, finding.server) : finding.server;
    if (std::exchange(heading, place) != place) fmt::print("{}\n", printable(place));
    fmt::print("  {:7}  {}\n  {:7}  {}\n\n", severity_of(finding), printable(finding.problem), "",
               printable(finding.remedy));
  }
  fmt::print("Checked {}: {} and {}.\n", count_of(report.servers, "server"),
             count_of(errors, "error"), count_of(report.findings.size() - errors, "warning"));
  if (!report.is_cluster) fmt::print("The database is no shard yet. `shoal init` makes it one.\n");
}

}  // namespace

void add_doctor(CLI::App& app) {
  auto& command = *app.add_subcommand(
      "doctor", "Check the servers, their settings, privileges, schemas and rows");
  const auto url = std::make_shared<std::string>();
  command.add_option("URL", *url, "libpq connection string of the home shard's database")
      ->required();
  const auto* quick = command.add_flag("--quick")->description("Read no rows");
  const auto* json = command.add_flag("--json")->description("Print JSON");
  command.footer("It changes nothing. Exits with 3 if it finds an error, but not for a warning.");
  command.callback([url, quick, json] {
    const doctor::Report report = doctor::examine(*url, quick->empty());
    const auto errors = static_cast<std::size_t>(
        std::ranges::count_if(report.findings, &doctor::Finding::is_error));
    if (json->empty()) {
      print_findings(report, errors);
    } else {
      fmt::print("{}\n", as_json(report).dump(2, ' ', false, Json::error_handler_t::replace));
    }
    if (errors > 0) throw CLI::RuntimeError(kFoundErrors);
  });
}

}  // namespace shoal::cli
