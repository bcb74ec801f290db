#include "cli/advise.h"

#include <fmt/format.h>

#include <cstring>
#include <fstream>

#include "advisor/wording.h"
#include "base/error.h"
#include "base/text.h"
#include "cli/page_text.h"

namespace shoal::cli {
namespace {

struct AdviseOptions {
  advisor::Question question;
  std::optional<std::string> html;
  bool json = false;
  bool sql = false;
};

// Unlike CLI::Range, it refuses NaN.
CLI::Validator figure_within(double least, double most) {
  const auto check = [=](const std::string& text) {
    double figure = 0;
    const bool fits = CLI::detail::lexical_cast(text, figure) && figure >= least && figure <= most;
    return fits ? "" : fmt::format("{} is not a number from {} to {}", text, least, most);
  };
  return {check, ""};
}

// CLI::AsSizeValue refuses 1.5TB, and CLI::AsNumberWithUnit rounds to six digits.
std::string size_in_bytes(const std::string& size) {
  const std::size_t split = std::min(size.find_first_not_of("0123456789."), size.size());
  const std::string unit = lowercase(CLI::detail::trim_copy(size.substr(split)));
  if (double bytes = 0; CLI::detail::lexical_cast(size.substr(0, split), bytes)) {
    for (const std::string prefix : {"", "k", "m", "g", "t", "p"}) {
      if (unit == prefix || unit == prefix + "b" || unit == prefix + "ib")
        return fmt::format("{}", bytes);
      bytes *= 1024;
    }
  }
  throw CLI::ValidationError(fmt::format("{} is not a size such as 500GB or 1.5TB", size));
}

template <typename Figure>
CLI::Option* add_size(CLI::App& command, const char* name, Figure& bytes, const char* help,
                      double least = 0) {
  return command.add_option(name, bytes, help)
      ->transform(size_in_bytes)
      ->check(figure_within(least, 1e18))
      ->type_name("SIZE");
}

CLI::Option* add_seconds(CLI::App& command, const char* name, std::chrono::seconds& time,
                         const char* help) {
  const auto store = [&time](int seconds) { time = std::chrono::seconds(seconds); };
  return command.add_option_function<int>(name, store, help)
      ->check(figure_within(1, 86'400))
      ->type_name("SECONDS");
}

void write_report(const std::string& path, const std::string& html) {
  std::ofstream file(path, std::ios::binary);
  if (file << html << std::flush) return;
  throw Error("58030", fmt::format("could not write {}: {}", advisor::printable(path),
                                   std::strerror(errno)));
}

std::string annotated_sql(const advisor::Report& report) {
  const auto comment = [](const std::string& text) {
    return fmt::format("-- {}\n", advisor::printable(text));
  };
  std::string text = comment(report.at("sizing").at("summary"));
  for (const auto& note : report.at("notes")) text += comment(note);
  const std::string sql = report.at("sql");
  return text + (sql.empty() ? comment("No table is worth distributing.") : sql);
}

void run_advise(const AdviseOptions& options) {
  const advisor::Question& question = options.question;
  if (!question.url && !question.load.bytes && !question.load.writes)
    throw CLI::RequiredError("A URL, --size or --writes");
  const advisor::Report report = advisor::advise(question);
  const advisor::Page page = advisor::lay_out(report);
  if (options.html) write_report(*options.html, advisor::to_html(page));
  fmt::print("{}", options.json  ? report.dump(2, ' ', true, Json::error_handler_t::replace) + '\n'
                   : options.sql ? annotated_sql(report)
                                 : to_text(page));
}

}  // namespace

void add_advise(CLI::App& app) {
  const auto options = std::make_shared<AdviseOptions>();
  advisor::Question& question = options->question;
  auto& command = *app.add_subcommand(
      "advise", "Judge whether to shard a PostgreSQL database, and by which keys. It only reads");
  auto* url = command.add_option("URL", question.url,
                                 "libpq connection string; without one, give --size or --writes");
  auto* table =
      command.add_option("--table", question.table, "Judge each column of this table as its key")
          ->needs(url);
  command.add_option("--shards", question.shards, "Judge for this many [those needed, at least 4]")
      ->check(figure_within(2, advisor::kMostShards));
  command
      .add_option("--log", question.log,
                  "Statements to route: a server's log or a file of SQL [pg_stat_statements]")
      ->type_name("FILE")
      ->needs(url);
  add_size(command, "--size", question.load.bytes, "The data's size, such as 8TB [measured]");
  command.add_option("--writes", question.load.writes, "Rows written a second [measured]")
      ->check(figure_within(0, 1e12));
  add_size(command, "--growth", question.load.growth, "Growth a month [measured]");
  add_size(command, "--shard-size", question.capacity.bytes, "What one shard may hold [1TB]", 1);
  command
      .add_option("--shard-writes", question.capacity.writes,
                  "Rows that one shard may write a second [5000]")
      ->check(figure_within(1, 1e12));
  command.add_option("--slow-share", question.slow_share, "How often a shard is slow [0.01]")
      ->check(figure_within(0, 1));
  add_seconds(command, "--watch", question.watch, "Count writes for this long, not the average")
      ->needs(url);
  add_seconds(command, "--timeout", question.timeout, "The limit on each query [30]");
  auto* json = command.add_flag("--json", options->json, "Print JSON");
  command.add_flag("--sql", options->sql, "Print only the SQL that applies the advice")
      ->needs(url)
      ->excludes(json, table);
  command.add_option("--html", options->html, "Also write a report with charts")->type_name("FILE");
  command.callback([options] { run_advise(*options); });
}

}  // namespace shoal::cli
