#include <fmt/format.h>

#include <algorithm>
#include <boost/algorithm/string/erase.hpp>
#include <map>
#include <thread>

#include "doctor/patient.h"

namespace shoal::doctor {
namespace {

constexpr const char* kObjects =
#include "doctor/sql/objects.sql.inc"
    ;
constexpr std::size_t kLongestDefinition = 120;

using Definitions = std::map<std::string, std::string>;
struct Difference {
  std::optional<std::string> at_home;
  std::optional<std::string> here;
  bool operator==(const Difference&) const = default;
};

Definitions definitions_on(metastore::Connection& server) {
  Definitions definitions;
  for (const Row& row : server.query(kObjects)) definitions[*row[0]] = *row[1];
  return definitions;
}

// A shard gets its schema from a dump, and an expression that was printed and read again may print
// with other parentheses and casts.
std::string gist_of(std::string definition) {
  for (const char* noise : {"(", ")", "::text[]", "::text"}) boost::erase_all(definition, noise);
  return definition;
}

std::map<std::string, Difference> differences(metastore::Connection& home, Patient& shard) {
  std::map<std::string, Difference> found;
  for (auto& [name, text] : definitions_on(home)) found[name].at_home = std::move(text);
  for (auto& [name, text] : definitions_on(shard.connection)) found[name].here = std::move(text);
  std::erase_if(found, [](const auto& entry) {
    const auto& [at_home, here] = entry.second;
    return at_home && here && gist_of(*at_home) == gist_of(*here);
  });
  // A missing relation is one finding, and not one for each column.
  std::vector<std::string> columns_of_missing;
  for (const auto& [name, difference] : found) {
    for (const std::string_view kind : {"table ", "view ", "materialized view ", "type "}) {
      if (name.starts_with(kind) && !(difference.at_home && difference.here))
        columns_of_missing.push_back(fmt::format("column {}.", name.substr(kind.size())));
    }
  }
  for (const std::string& prefix : columns_of_missing) {
    for (auto at = found.lower_bound(prefix); at != found.end() && at->first.starts_with(prefix);)
      at = found.erase(at);
  }
  return found;
}

// The words of `text` from a little before where it parts from `other`.
std::string excerpt(const std::string& text, const std::string& other) {
  if (text.size() <= kLongestDefinition) return text;
  const auto same = static_cast<std::size_t>(std::ranges::mismatch(text, other).in1 - text.begin());
  const std::size_t from = text.rfind(' ', same - std::min(same, kLongestDefinition / 4)) + 1;
  const std::size_t to = text.find(' ', from + kLongestDefinition);
  return fmt::format("{}{}{}", from > 0 ? "... " : "", text.substr(from, to - from),
                     to < text.size() ? " ..." : "");
}

std::string describe(const std::string& name, const Difference& difference) {
  const auto& [at_home, here] = difference;
  if (!here) return name + " is missing";
  if (!at_home) return name + " is not on the home shard";
  return fmt::format("{} differs: it is \"{}\" here, and \"{}\" on the home shard", name,
                     excerpt(*here, *at_home), excerpt(*at_home, *here));
}

}  // namespace

void find_drift(metastore::Connection& home, Patient& shard) {
  const auto first = differences(home, shard);
  if (first.empty()) return;
  std::this_thread::sleep_for(kSettlingTime);
  for (const auto& [name, difference] : differences(home, shard)) {
    if (!first.contains(name) || first.at(name) != difference) continue;
    shard.note(true, "schema", describe(name, difference),
               "Connect directly to the shard that was changed, run SET shoal.broadcast = on, and "
               "undo the change. Change the schema only through a router.");
  }
}

// A server may have roles of its own, so those that only a shard has are no fault.
void find_missing_roles(metastore::Connection& home, Patient& shard) {
  const std::string roles = home.value(R"(
      SELECT coalesce(array_agg(rolname), '{}') FROM pg_roles
      WHERE rolcanlogin AND NOT rolreplication AND NOT starts_with(rolname, 'shoal_')
        AND has_database_privilege(oid, current_database(), 'CONNECT'))");
  shard.ask("privileges", R"(
      SELECT false, format('role %I can log in on the home shard, but is missing here', name),
             'If it is for clients of a router, create it here too, with the same password verifier. '
             'Make roles through a router.'
      FROM unnest($1::name[]) AS name WHERE name NOT IN (SELECT rolname FROM pg_roles))",
            {roles});
}

}  // namespace shoal::doctor
