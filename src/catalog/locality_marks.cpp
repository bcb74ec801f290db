#include <algorithm>

#include "catalog/locality_prover.h"

namespace shoal::catalog::locality {
namespace {

constexpr std::string_view kRoundable = "~";

std::string column_family(Oid table, std::size_t column) {
  return std::to_string(table) + "." + std::to_string(column);
}

bool is_local(const ForeignKey& key) {
  return key.same_key && key.columns.size() == 1;
}

}  // namespace

Marks key_of(const Relation& table, std::size_t place) {
  const types::KeyFamily family = table.key_types[place].family;
  const bool may_round = types::is_moment(family) && family != types::KeyFamily::date;
  return {{{"", std::string(may_round ? kRoundable : "") + std::to_string(table.colocation()) +
                    "#" + std::to_string(place)}}};
}

Marks once_stored(Marks value) {
  std::erase_if(value.marks, [](const auto& mark) {
    return mark.first.empty() && mark.second.starts_with(kRoundable);
  });
  return value;
}

Marks Marks::field(const std::string& name) const {
  Marks result{.null = null};
  for (const auto& [own, family] : marks) {
    if (own == name) result.marks.emplace("", family);
  }
  return result;
}

void Marks::set_field(const std::string& name, const Marks& value) {
  std::erase_if(marks, [&name](const auto& mark) { return mark.first == name; });
  for (const auto& [inner, family] : value.marks) {
    if (inner.empty()) marks.emplace(name, family);
  }
  null = false;
}

void Marks::meet(const Marks& other) {
  if (null) {
    *this = other;
  } else if (!other.null) {
    std::erase_if(marks, [&other](const auto& mark) { return !other.marks.contains(mark); });
  }
}

void Marks::add(const Marks& other) {
  null |= other.null;
  marks.insert(other.marks.begin(), other.marks.end());
}

bool Marks::shares_family(const Marks& column) const {
  return std::ranges::any_of(column.marks,
                             [this](const auto& mark) { return null || marks.contains(mark); });
}

void Columns::add(std::string name, Marks value) {
  names.push_back(std::move(name));
  values.push_back(std::move(value));
}

Marks Columns::whole() const {
  Marks row;
  // Of two fields with one name, the first counts.
  for (std::size_t i = names.size(); i-- > 0;) {
    if (!names[i].empty()) row.set_field(names[i], values[i]);
  }
  return row;
}

void Verdict::add(const Verdict& other) {
  if (stray.empty()) stray = other.stray;
  guarded |= other.guarded;
  tables.insert(other.tables.begin(), other.tables.end());
  moved.insert(other.moved.begin(), other.moved.end());
  found_by_id.insert(other.found_by_id.begin(), other.found_by_id.end());
}

Prover::Prover(const Catalog& catalog) : catalog_(catalog) {
  for (const auto& [schema_name, schema] : catalog.schemas) {
    for (const auto& [name, relation] : schema.relations) {
      by_oid_.emplace(relation.oid, &relation);
      by_name_.emplace(name, &relation);
      for (const ForeignKey& key : relation.foreign_keys) {
        if (is_local(key)) referenced_.emplace(key.parent, key.parent_columns[0]);
      }
    }
  }
}

const Relation* Prover::find(Oid oid) const {
  const auto found = by_oid_.find(oid);
  return found == by_oid_.end() ? nullptr : found->second;
}

// The search_path is not known.
std::vector<const Relation*> Prover::candidates(const sql::Name& name) const {
  const bool any_schema = name.schema.empty() || name.schema.find(kAnyName) != std::string::npos;
  std::vector<const Relation*> found;
  for (auto [at, end] = by_name_.equal_range(name.name); at != end; ++at) {
    const std::string& schema = at->second->schema;
    if (any_schema ? schema != "shoal" : schema == name.schema) found.push_back(at->second);
  }
  return found;
}

// The marks of a row on this shard.
const Columns& Prover::families(const Relation& table) {
  const auto [found, added] = families_.try_emplace(&table);
  Columns& row = found->second;
  if (!added) return row;
  for (const Column& column : table.columns) row.add(column.name, {});
  row.partial = table.columns.empty();
  if (table.distribution != Distribution::sharded) return row;
  for (std::size_t place = 0; place < table.key.size(); ++place)
    row.values[table.key[place]] = key_of(table, place);
  const auto join = [&row](std::size_t column, Oid parent, std::size_t parent_column) {
    row.values[column].marks.emplace("", column_family(parent, parent_column));
  };
  for (const Index& index : table.indexes) {
    if (!index.unique || index.columns.size() != 1) continue;
    const std::size_t column = index.columns[0];
    if (index.primary || referenced_.contains({table.oid, column})) join(column, table.oid, column);
  }
  for (const ForeignKey& key : table.foreign_keys) {
    if (is_local(key)) join(key.columns[0], key.parent, key.parent_columns[0]);
  }
  return row;
}

void Prover::add_with_reached(const Relation& table, Event event, std::set<Oid>& tables) {
  tables.insert(table.oid);
  for (const Reach& reach : table.code.reaches) {
    if (reach.cause == event && (reach.events & event) != 0) tables.insert(reach.table);
  }
}

void Prover::stray(std::string why) {
  if (verdict_.stray.empty()) verdict_.stray = std::move(why);
}

bool Prover::exhausted() {
  constexpr std::size_t kMostQueries = 50'000;
  constexpr int kDeepest = 60;
  if (++work_ <= kMostQueries && depth_ <= kDeepest) return false;
  stray("The code is too involved to follow.");
  return true;
}

}  // namespace shoal::catalog::locality
