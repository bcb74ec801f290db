#include "executor/oids.h"

#include "base/bytes.h"
#include "base/oids.h"

namespace shoal::executor {
namespace {

using oid::kRecord, oid::kRecordArray;
constexpr int kDeepest = 200;

Oid mapped(const catalog::OidMap& map, Oid oid) {
  const auto found = map.find(oid);
  return found == map.end() ? oid : found->second;
}

std::span<char> skip(std::span<char> bytes, std::size_t count) {
  return bytes.subspan(std::min(count, bytes.size()));
}

}  // namespace

OidTranslator::OidTranslator(const catalog::Catalog& catalog, ShardId shard, Direction direction)
    : catalog_(catalog),
      types_(direction == Direction::to_home ? catalog.shards[shard].types_to_home
                                             : catalog.shards[shard].types_from_home),
      relations_(catalog.shards[shard].relations_to_home),
      direction_(direction) {}

Oid OidTranslator::type(Oid oid) const {
  return mapped(types_, oid);
}

Oid OidTranslator::relation(Oid oid) const {
  return mapped(relations_, oid);
}

bool OidTranslator::holds_oids(Oid type) const {
  return type == kRecord || type == kRecordArray || catalog_.types.contains(type);
}

Oid OidTranslator::rewrite(std::span<char> bytes) const {
  const auto given = load_big<Oid>(bytes.data());
  store_big(bytes.data(), type(given));
  return direction_ == Direction::to_home ? type(given) : given;
}

std::span<char> OidTranslator::member(std::span<char> bytes, Oid type, int depth) const {
  if (bytes.size() < 4) return {};
  const auto length = load_big<std::uint32_t>(bytes.data());
  bytes = bytes.subspan(4);
  if (length == UINT32_MAX) return bytes;
  if (length <= bytes.size()) value(bytes.first(length), type, depth + 1);
  return skip(bytes, length);
}

void OidTranslator::value(std::span<char> bytes, Oid type, int depth) const {
  using Kind = catalog::Type::Kind;
  if (!holds_oids(type) || depth > kDeepest) return;
  const auto known = catalog_.types.find(type);
  const Kind kind = known != catalog_.types.end() ? known->second.kind
                    : type == kRecord             ? Kind::composite
                                                  : Kind::array;
  if (kind == Kind::domain) {
    value(bytes, known->second.inner, depth + 1);
  } else if (kind == Kind::composite) {
    // A count, then each field's type and value.
    for (bytes = skip(bytes, 4); bytes.size() >= 8;)
      bytes = member(bytes.subspan(4), rewrite(bytes), depth);
  } else if (bytes.size() >= 12) {
    // The dimensions' count, flags, the element type, the dimensions, then the elements.
    const std::size_t dimensions = load_big<std::uint32_t>(bytes.data());
    const Oid element = rewrite(bytes.subspan(8));
    if (!holds_oids(element)) return;
    for (bytes = skip(bytes, 12 + 8 * dimensions); !bytes.empty();)
      bytes = member(bytes, element, depth);
  }
}

}  // namespace shoal::executor
