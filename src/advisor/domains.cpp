#include "advisor/domains.h"

#include <algorithm>
#include <boost/pending/disjoint_sets.hpp>
#include <map>
#include <numeric>
#include <set>

#include "advisor/keys.h"
#include "base/text.h"

namespace shoal::advisor {
namespace {

// Of lineitem's l_orderkey, l_partkey and so on.
std::size_t common_prefix(const Table& table) {
  const std::string& first = table.columns.front().name;
  const std::size_t size = first.find('_') + 1;
  const bool is_common = std::ranges::all_of(table.columns, [&](const Column& column) {
    return column.name.starts_with(first.substr(0, size));
  });
  return is_common && size <= 3 ? size : 0;
}

std::string squashed(std::string name) {
  std::erase(name, '_');
  return lowercase(name);
}

// What other tables would call the column.
std::vector<std::string> public_names(const Table& table, const Column& column) {
  if (squashed(column.name) == "id") {
    std::vector<std::string> names;
    for (const std::string& name : {table.name, table.name.substr(table.name.rfind('_') + 1)}) {
      const std::string plural = squashed(name);
      names.push_back(plural + "id");
      for (const auto& [ending, singular] : {std::pair("s", ""), {"es", ""}, {"ies", "y"}}) {
        if (!plural.ends_with(ending)) continue;
        names.push_back(plural.substr(0, plural.size() - strlen(ending)) + singular + "id");
      }
    }
    return names;
  }
  const std::string bare = squashed(column.name.substr(common_prefix(table)));
  const std::string name = bare == "id" ? squashed(column.name) : bare;
  const bool is_vague = name == "key" || name == "uuid" || name == "guid" || name == "parentid";
  if (is_vague || !sounds_like_key(name)) return {};
  return {name};
}

}  // namespace

Domains find_domains(const Database& database) {
  Domains domains;
  std::size_t count = 0;
  for (const Table& table : database.tables) {
    auto& numbers = domains.emplace_back(table.columns.size());
    std::iota(numbers.begin(), numbers.end(), count);
    count += numbers.size();
  }
  boost::disjoint_sets_with_storage<> sets(count);
  std::set<std::size_t> settled;
  for (const ForeignKey& key : database.foreign_keys) {
    for (std::size_t i = 0; i < key.columns.size(); ++i) {
      sets.union_set(domains[key.child][key.columns[i]],
                     domains[key.parent][key.parent_columns[i]]);
      settled.insert(domains[key.child][key.columns[i]]);
    }
  }

  // A foreign key, or being a table's own id, settles what a column names. Two such columns are
  // not joined for their names.
  std::map<std::tuple<std::string, std::string, types::KeyFamily>, std::size_t> by_name;
  for (std::size_t t = 0; t < domains.size(); ++t) {
    const Table& table = database.tables[t];
    for (std::size_t c = 0; c < table.columns.size(); ++c) {
      const Column& column = table.columns[c];
      const std::size_t number = domains[t][c];
      if (!column.is_hashable()) continue;
      if (squashed(column.name) == "id") settled.insert(number);
      const bool is_settled = settled.contains(number);
      for (const std::string& name : public_names(table, column)) {
        std::size_t& known =
            by_name.try_emplace({table.schema, name, *types::family_of(column.base_type)}, number)
                .first->second;
        if (is_settled && settled.contains(known)) continue;
        sets.union_set(known, number);
        if (is_settled) known = number;
      }
    }
  }
  for (auto& numbers : domains) {
    for (std::size_t& number : numbers) number = sets.find_set(number);
  }
  return domains;
}

}  // namespace shoal::advisor
