// Stands in for src/metastore/scripts.cpp, which makes the program a later release with a format of
// its own. NEXT_FORMAT says how many formats later, and NEXT_OLDEST how many later its oldest is.

#define schema_scripts present_schema_scripts
#define migration_scripts present_migration_scripts
#define release present_release
#include "metastore/scripts.cpp"  // NOLINT(bugprone-suspicious-include)
#undef schema_scripts
#undef migration_scripts
#undef release

#include <cstdlib>
#include <string>
#include <vector>

namespace shoal::metastore {
namespace {

constexpr const char* kNewTables = R"(
    ALTER TABLE shoal.decision ADD novelty text;
    CREATE TABLE shoal.novelty (id int PRIMARY KEY);)";
constexpr const char* kNewCode = R"(
    CREATE VIEW shoal.novelties AS SELECT id FROM shoal.novelty;
    CREATE FUNCTION shoal.count_novelties() RETURNS bigint LANGUAGE sql
    RETURN (SELECT count(*) FROM shoal.novelties);)";

int steps(const char* variable) {
  const char* text = std::getenv(variable);
  return text != nullptr ? std::stoi(text) : 0;
}

}  // namespace

Release release() {
  const int present = present_release().format;
  return {present + steps("NEXT_FORMAT"), present + steps("NEXT_OLDEST")};
}

std::span<const char* const> schema_scripts() {
  static const auto scripts = [] {
    std::vector<const char*> all(present_schema_scripts().begin(), present_schema_scripts().end());
    all.insert(all.end() - 1, {kNewTables, kNewCode});
    return all;
  }();
  return scripts;
}

std::span<const char* const> migration_scripts() {
  static const auto scripts = [] {
    const auto present = present_migration_scripts();
    std::vector<const char*> all(present.begin(), present.end());
    all.push_back(kNewTables);
    all.resize(release().format - 1, "SELECT");
    return all;
  }();
  return scripts;
}

}  // namespace shoal::metastore
