#include "planner/insert_route.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <numeric>

#include "base/text.h"
#include "planner/id_text.h"
#include "planner/key_sql.h"

namespace shoal::planner {
namespace {

constexpr std::size_t kMostPreparedRows = 100;

// Dollar quotes keep a backslash as it is, also where it is a part of another character.
std::string literal(const std::optional<std::string>& value) {
  if (!value) return "NULL";
  if (value->find('\\') == std::string::npos) return quote_literal(*value);
  std::string tag = "$v";
  for (std::size_t n = 0; value->find(tag) != std::string::npos; ++n) tag = fmt::format("$v{}_", n);
  return fmt::format("{0}${1}{0}$", tag, *value);
}

std::uint64_t parse_hash(const std::optional<std::string>& text) {
  std::int64_t hash = 0;
  if (text) std::from_chars(text->data(), text->data() + text->size(), hash);
  return static_cast<std::uint64_t>(hash);
}

}  // namespace

SplitInsert::SplitInsert(Parts parts) : parts_(std::move(parts)) {
  for (std::size_t slot = 0; slot < parts_.slots.size(); ++slot) {
    evaluates_ |= parts_.slots[slot].evaluated;
    if (parts_.slots[slot].evaluated || parts_.slots[slot].key_place)
      evaluated_slots_.push_back(slot);
  }
  // PostgreSQL computes a lone row in the table's order, which currval can tell.
  if (rows() == 1) {
    std::ranges::sort(evaluated_slots_, {},
                      [this](std::size_t slot) { return parts_.slots[slot].column; });
  }
  if (parts_.draws.empty()) return;
  for (std::size_t i = 0; i < parts_.cells.size(); ++i) {
    const bool is_drawn = parts_.cells[i] == Cell::drawn;
    id_numbers_.push_back(
        is_drawn ? parts_.draws[parts_.slots[i % parts_.slots.size()].draw].count++ : 0);
  }
  if (evaluates_ || rows() > kMostPreparedRows ||
      parts_.source.parameter_count + rows() * parts_.draws.size() > kMaxParameters) {
    return;
  }
  std::vector<std::size_t> all(rows());
  std::iota(all.begin(), all.end(), 0);
  numbered_ = piece(all, {}, nullptr);
}

bool SplitInsert::checks(const Drawn& drawn) const {
  if (!parts_.checks_ids) return false;
  auto unchecked = std::ranges::count(parts_.table->global_indexes, catalog::GlobalIndex::Kind::id,
                                      &catalog::GlobalIndex::kind);
  for (const auto& ids : drawn) {
    if (ids.size() == rows() && std::ranges::all_of(ids, &catalog::Id::fresh)) --unchecked;
  }
  return unchecked > 0;
}

std::optional<ShardId> SplitInsert::known_shard(std::size_t row, Values parameters,
                                                const Drawn& drawn) const {
  const placement::Keyspace& keyspace = *parts_.keyspace;
  if (keyspace.is_range()) {
    return draws_key(row) ? keyspace.shard_of(drawn_point(row, 0, drawn))
                          : known_shard(row, parameters);
  }
  const auto point = hashed_point(row, parameters, {&drawn});
  return point ? std::optional(keyspace.shard_of(*point)) : std::nullopt;
}

ShardId SplitInsert::evaluated_shard(std::size_t row, Values parameters, const Drawn& drawn,
                                     const Row& evaluated) const {
  const placement::Keyspace& keyspace = *parts_.keyspace;
  if (keyspace.is_range()) return keyspace.shard_at(from_hex(evaluated.back().value_or("")));
  return keyspace.shard_of(hashed_point(row, parameters, {&drawn, &evaluated}).value());
}

std::uint64_t SplitInsert::drawn_point(std::size_t row, std::size_t place,
                                       const Drawn& drawn) const {
  const std::size_t slot = *parts_.key_slots[place];
  const catalog::Id id = drawn[parts_.slots[slot].draw][id_number(row, slot)];
  return parts_.keyspace->point_at(locate_id(id.value, *parts_.keyspace));
}

std::optional<std::uint64_t> SplitInsert::hash_of(std::size_t row, std::size_t place,
                                                  Values parameters, Found found) const {
  if (draws_key(row, place)) {
    if (found.drawn == nullptr) return std::nullopt;
    return drawn_point(row, place, *found.drawn);
  }
  const std::optional<Constant>& key = parts_.keys[row * parts_.key_slots.size() + place];
  const Hasher hasher{parts_.table->key_types[place], types::KeyUse::store, parts_.encodings,
                      parameters};
  const std::optional<std::uint64_t> hash = key ? hasher.hash(*key) : std::nullopt;
  if (hash || found.evaluated == nullptr) return hash;
  return parse_hash(found.evaluated->at(evaluated_slots_.size() + place));
}

std::optional<std::uint64_t> SplitInsert::hashed_point(std::size_t row, Values parameters,
                                                       Found found) const {
  const std::optional<std::uint64_t> key = hash_of(row, 0, parameters, found);
  const placement::Salt* salt = key ? placement::find_salt(parts_.table->salts, *key) : nullptr;
  if (salt == nullptr) return key;
  const std::optional<std::uint64_t> sub_key = hash_of(row, 1, parameters, found);
  return sub_key ? std::optional(salt->point_of(*sub_key)) : std::nullopt;
}

// Whether only the home shard can tell where the row belongs.
bool SplitInsert::needs_locating(std::size_t row, Values parameters) const {
  if (known_point(row, parameters)) return false;
  if (parts_.table->salts.empty()) return !draws_key(row);
  const auto is_unknown = [&](std::size_t place) {
    return !draws_key(row, place) && !hash_of(row, place, parameters, {});
  };
  return is_unknown(0) || is_unknown(1);
}

std::optional<std::uint64_t> SplitInsert::known_point(std::size_t row, Values parameters) const {
  const placement::Keyspace& keyspace = *parts_.keyspace;
  if (!keyspace.is_range()) return hashed_point(row, parameters, {});
  types::Estimate whole;
  for (std::size_t place = 0; place < parts_.key_slots.size(); ++place) {
    const std::optional<Constant>& key = parts_.keys[row * parts_.key_slots.size() + place];
    if (!key) return std::nullopt;
    const Hasher hasher{parts_.table->key_types[place], types::KeyUse::store, parts_.encodings,
                        parameters};
    Estimates own;
    if (key->is_array || !hasher.locate({&*key, 1}, own)) return std::nullopt;
    whole.append(own[0]);
  }
  return keyspace.point_of(whole);
}

std::optional<ShardId> SplitInsert::known_shard(std::size_t row, Values parameters) const {
  const std::optional<std::uint64_t> point = known_point(row, parameters);
  return point ? std::optional(parts_.keyspace->shard_of(*point)) : std::nullopt;
}

bool SplitInsert::list_waves(Values parameters, placement::WaveList& to) const {
  for (std::size_t row = 0; parts_.keyspace->waves && row < rows(); ++row) {
    const auto point = draws_key(row) ? std::nullopt : known_point(row, parameters);
    if (!point) return false;
    if (const placement::Wave* wave = parts_.keyspace->wave_of(*point)) to.push_back(wave);
  }
  return true;
}

std::optional<ShardId> SplitInsert::whole(Values parameters) const {
  if ((evaluates_ && !parts_.evaluates_for_salt) || !parts_.draws.empty()) return std::nullopt;
  return only_shard(parameters, {});
}

std::optional<ShardId> SplitInsert::only_shard(Values parameters, const Drawn& drawn) const {
  const std::optional<ShardId> shard = known_shard(0, parameters, drawn);
  for (std::size_t row = 1; row < rows(); ++row) {
    if (known_shard(row, parameters, drawn) != shard) return std::nullopt;
  }
  return shard;
}

// One row of VALUES for each row of the INSERT, which PostgreSQL evaluates in order and once.
std::optional<Piece> SplitInsert::evaluation(Values parameters) const {
  bool needed = evaluates_;
  for (std::size_t row = 0; row < rows() && !needed; ++row)
    needed = needs_locating(row, parameters);
  if (!needed) return std::nullopt;

  PieceBuilder query(parts_.source);
  query.add("SELECT ");
  for (std::size_t i = 0; i < evaluated_slots_.size(); ++i) query.add(evaluated_sql(i)).add(", ");
  query.add(evaluated_locator_sql()).add(" FROM (VALUES ");
  for (std::size_t row = 0; row < rows(); ++row) {
    query.add(row == 0 ? "(" : ", (");
    add_evaluated_row(row, parameters, query);
    query.add(")");
  }
  return query.add(") AS evaluated").finish();
}

// In other styles than ISO, a zone's abbreviation may be read back as another zone.
std::string SplitInsert::evaluated_sql(std::size_t column) const {
  const Slot& slot = parts_.slots[evaluated_slots_[column]];
  if (slot.key_place && types::is_moment(parts_.table->key_types[*slot.key_place].family))
    return fmt::format("shoal.iso_text(column{})", column + 1);
  return fmt::format("column{}::pg_catalog.text", column + 1);
}

std::string SplitInsert::evaluated_locator_sql() const {
  std::vector<std::string> values(parts_.key_slots.size(), "NULL");
  for (std::size_t i = 0; i < evaluated_slots_.size(); ++i) {
    if (const auto& place = parts_.slots[evaluated_slots_[i]].key_place)
      values[*place] = fmt::format("column{}", i + 1);
  }
  if (parts_.keyspace->is_range())
    return "pg_catalog.encode(" + locator_sql(*parts_.table, *parts_.keyspace, values) + ", 'hex')";
  // Each column's hash apart, as the router may draw the other.
  for (std::size_t place = 0; place < values.size(); ++place) {
    const Wrapping wrapping = hash_wrapping(parts_.table->key_types[place]);
    values[place] = wrapping.before + values[place] + wrapping.after;
  }
  return fmt::to_string(fmt::join(values, ", "));
}

void SplitInsert::add_evaluated_row(std::size_t row, Values parameters, PieceBuilder& query) const {
  for (const std::size_t slot : evaluated_slots_) {
    const std::optional<std::size_t>& place = parts_.slots[slot].key_place;
    query.add(slot == evaluated_slots_[0] ? "(" : ", (");
    if (cell(row, slot) == Cell::defaulted) {
      query.add(parts_.slots[slot].default_sql);
    } else if (cell(row, slot) == Cell::computed ||
               (place && slot < parts_.width && !draws_key(row, *place) &&
                needs_locating(row, parameters) &&
                parts_.keys[row * parts_.key_slots.size() + *place].value_or(Constant{}).source !=
                    Constant::Source::null)) {
      query.copy(item(row, slot));
    } else {
      query.add("NULL");
    }
    query.add(")").add(place ? key_cast(parts_.table->key_types[*place]) : "::pg_catalog.text");
  }
}

InsertRoute::Split SplitInsert::split(Values parameters, const Rows& evaluated,
                                      const Drawn& drawn) const {
  std::vector<ShardId> owners(rows());
  ShardSet shards;
  for (std::size_t row = 0; row < rows(); ++row) {
    const std::optional<ShardId> known = known_shard(row, parameters, drawn);
    owners[row] = known ? *known : evaluated_shard(row, parameters, drawn, evaluated.at(row));
    add_shard(shards, owners[row]);
  }

  const bool in_runs = parts_.order == Parts::Order::in_runs;
  std::vector<std::vector<std::size_t>> members(in_runs ? 0 : shards.size());
  Split result;
  for (std::size_t row = 0; row < rows(); ++row) {
    if (in_runs && (row == 0 || owners[row] != owners[row - 1])) members.emplace_back();
    const std::size_t index =
        in_runs ? members.size() - 1
                : static_cast<std::size_t>(std::ranges::lower_bound(shards, owners[row]) -
                                           shards.begin());
    members[index].push_back(row);
    if (parts_.order == Parts::Order::by_row && shards.size() > 1)
      result.row_pieces.push_back(index);
  }
  for (const std::vector<std::size_t>& rows_of_piece : members) {
    result.pieces.emplace_back(owners[rows_of_piece[0]], piece(rows_of_piece, evaluated, &drawn));
  }
  return result;
}

Piece SplitInsert::piece(const std::vector<std::size_t>& members, const Rows& evaluated,
                         const Drawn* drawn) const {
  const InsertText& source = parts_.source;
  PieceBuilder builder(source);
  const std::size_t list_end = source.columns_end.value_or(source.overriding.begin);
  builder.copy({0, list_end});
  for (const Slot& slot : parts_.slots) {
    if (!slot.name_sql.empty()) builder.add(", ").add(slot.name_sql);
  }
  if (parts_.overrides_identity) {
    builder.copy({list_end, source.overriding.begin}).add("OVERRIDING SYSTEM VALUE ");
  } else {
    builder.copy({list_end, source.overriding.end});
  }
  builder.add("VALUES ");
  for (const std::size_t row : members) {
    builder.add(row == members[0] ? "(" : ", (");
    add_row(row, evaluated, drawn, builder);
    builder.add(")");
  }
  return builder.copy({source.values.end, source.text.size()}).finish();
}

std::string SplitInsert::id_sql(std::size_t row, std::size_t slot, const Drawn* drawn) const {
  const std::size_t draw = parts_.slots[slot].draw;
  const catalog::IdSource& source = parts_.draws[draw].source;
  std::string text;
  bool fresh = source.index != 0;
  if (drawn != nullptr) {
    const catalog::Id& id = (*drawn)[draw][id_number(row, slot)];
    text = fmt::format("'{}'", id.value);
    fresh = id.fresh;
  } else {
    std::size_t number = parts_.source.parameter_count + id_number(row, slot) + 1;
    for (std::size_t before = 0; before < draw; ++before) number += parts_.draws[before].count;
    text = fmt::format("${}", number);
  }
  return (fresh ? declare_fresh(source, text) : text) + "::pg_catalog.int8";
}

void SplitInsert::add_row(std::size_t row, const Rows& evaluated, const Drawn* drawn,
                          PieceBuilder& builder) const {
  for (std::size_t slot = 0; slot < parts_.slots.size(); ++slot) {
    if (slot > 0) builder.add(", ");
    if (cell(row, slot) == Cell::copied) {
      slot < parts_.width ? builder.copy(item(row, slot)) : builder.add("DEFAULT");
      continue;
    }
    if (cell(row, slot) == Cell::drawn) {
      builder.add(id_sql(row, slot, drawn));
      continue;
    }
    const auto column = std::ranges::find(evaluated_slots_, slot) - evaluated_slots_.begin();
    const std::string value = literal(evaluated.at(row).at(static_cast<std::size_t>(column)));
    if (cell(row, slot) == Cell::defaulted) {
      builder.add(value);
    } else {
      // The branch that never runs gives the value the expression's type, so that the shard
      // converts it, or refuses to, as it would have done.
      builder.add("CASE WHEN false THEN ").copy(item(row, slot));
      builder.add(" ELSE ").add(value).add(" END");
    }
  }
}

}  // namespace shoal::planner
