#include "planner/named_keys.h"

#include <algorithm>

#include "base/oids.h"
#include "base/random.h"
#include "base/text.h"
#include "planner/insert_route.h"
#include "planner/route.h"

namespace shoal::planner {
namespace {

using catalog::NamedKey;

constexpr std::size_t kMostNamedKeys = 8;

// Keeps a fair choice of the keys that it is offered, and divides the statement's load among them.
class KeyNamer {
 public:
  KeyNamer(catalog::Sample& sample, const types::Encodings& encodings)
      : sample_(sample), stored_{encodings.server, encodings.server} {
    sample_.keys.clear();
  }

  void offer(const catalog::Relation& table, const placement::Keyspace& keyspace,
             const types::Estimate& key) {
    if (key.low != key.high) return;
    if (offered_++ < kMostNamedKeys) {
      sample_.keys.push_back(name(table, keyspace, key.low));
    } else if (const auto place = static_cast<std::size_t>(
                   random_between(0, static_cast<std::int64_t>(offered_) - 1));
               place < kMostNamedKeys) {
      sample_.keys[place] = name(table, keyspace, key.low);
    }
    sample_.key_weight = sample_.weight *
                         static_cast<double>(std::min(sample_.shards.size(), offered_)) /
                         static_cast<double>(sample_.keys.size());
  }

 private:
  NamedKey name(const catalog::Relation& table, const placement::Keyspace& keyspace,
                std::string_view value) const {
    const std::string kept(value.substr(0, NamedKey::kLongest));
    return {.table = table.oid,
            .keyspace = keyspace.name,
            .locator = keyspace.is_range() ? kept : locator_of(value, table.key_types[0]),
            .value = keyspace.is_geo ? "" : kept,
            .is_cut = !keyspace.is_geo && kept.size() < value.size()};
  }

  // Between its tag and a text's terminator, such a value is in binary form.
  std::string locator_of(std::string_view value, const types::KeyType& type) const {
    if (value == types::kNullLocator) return placement::locator_of_hash(0);
    value.remove_prefix(1);
    if (type.family == types::KeyFamily::text) value.remove_suffix(1);
    const Value binary{value, true, type.family == types::KeyFamily::integer ? oid::kInt8 : 0};
    return placement::locator_of_hash(
        types::hash_key(binary, type, types::KeyUse::compare, stored_).value_or(0));
  }

  catalog::Sample& sample_;
  types::Encodings stored_;
  std::size_t offered_ = 0;
};

// Appends the values that a term lists. False if it allows others too.
bool list_values(const Term& term, std::span<const Term> terms, const Hasher& reader,
                 Estimates& to) {
  const std::size_t start = to.size();
  const auto lists = [&](TermId part) { return list_values(terms[part], terms, reader, to); };
  const bool is_listed =
      (term.kind == Term::Kind::values && reader.locate(term.values, to)) ||
      (term.kind == Term::Kind::any_of && std::ranges::all_of(term.parts, lists)) ||
      (term.kind == Term::Kind::all_of && std::ranges::any_of(term.parts, lists));
  if (!is_listed) to.resize(start);
  return is_listed;
}

// The server's locator knows the time zone, which a value's text may leave in doubt.
std::string first_column(std::string locator, types::KeyFamily family) {
  constexpr std::size_t kDateSize = 5, kTimestampSize = 9;
  if (locator.starts_with(types::kNullLocator)) return std::string(types::kNullLocator);
  locator.resize(family == types::KeyFamily::date ? kDateSize : kTimestampSize);
  return locator;
}

}  // namespace

bool name_keys(const Route& route, Values parameters, catalog::Sample& sample) {
  const KeyRoute* keyed = key_route_of(route);
  if (keyed == nullptr || keyed->parts().tables.empty()) return false;
  const KeyRoute::Parts& parts = keyed->parts();
  KeyNamer namer(sample, parts.encodings);
  for (const KeyedTable& table : parts.tables) {
    const catalog::Relation& relation = *table.relation;
    const placement::Keyspace& keyspace = parts.catalog->keyspaces[relation.keyspace];
    Estimates keys;
    if (table.keys[0]) {
      list_values(parts.terms[*table.keys[0]], parts.terms,
                  {relation.key_types[0], table.use, parts.encodings, parameters}, keys);
    }
    for (const types::Estimate& key : keys) namer.offer(relation, keyspace, key);
    if (sample.keyspace.empty() && (table.keys[0] || sample.shards.size() == 1)) {
      sample.table = relation.oid;
      sample.keyspace = keyspace.name;
    }
  }
  return true;
}

std::optional<types::Estimate> SplitInsert::key_of(std::size_t row, Values parameters,
                                                   const Rows& evaluated,
                                                   const Drawn& drawn) const {
  const std::optional<std::size_t> slot = parts_.key_slots[0];
  if (!slot) return std::nullopt;
  const types::KeyType& type = parts_.table->key_types[0];
  const auto read = [&](std::optional<std::string_view> text) {
    return types::locate_key({text}, type, types::KeyUse::store, parts_.encodings);
  };
  if (draws_key(row))
    return read(std::to_string(drawn[parts_.slots[*slot].draw][id_number(row, *slot)].value));
  const std::optional<Constant>& key = parts_.keys[row * parts_.key_slots.size()];
  const Hasher reader{type, types::KeyUse::store, parts_.encodings, parameters};
  if (Estimates own; key && !key->is_array && reader.locate({&*key, 1}, own)) return own[0];
  if (row >= evaluated.size()) return std::nullopt;
  if (types::is_moment(type.family)) {
    const std::string own = first_column(from_hex(evaluated[row].back().value_or("")), type.family);
    return types::Estimate{own, own};
  }
  const auto column = std::ranges::find(evaluated_slots_, *slot) - evaluated_slots_.begin();
  return read(evaluated[row].at(static_cast<std::size_t>(column)));
}

void name_keys(const InsertRoute& route, Values parameters, const Rows& evaluated,
               const InsertRoute::Drawn& drawn, catalog::Sample& sample) {
  const auto& insert = dynamic_cast<const SplitInsert&>(route);
  const SplitInsert::Parts& parts = insert.parts();
  sample.table = parts.table->oid;
  sample.keyspace = parts.keyspace->name;
  KeyNamer namer(sample, parts.encodings);
  for (std::size_t row = 0; row < insert.rows(); ++row) {
    const auto key = insert.key_of(row, parameters, evaluated, drawn);
    if (!key) continue;
    namer.offer(*parts.table, *parts.keyspace, *key);
    if (row == 0 && parts.keyspace->is_range())
      sample.inserted = key->low.substr(0, NamedKey::kLongest);
  }
}

}  // namespace shoal::planner
