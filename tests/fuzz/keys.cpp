// Keys and arrays of keys, in text and binary.

#include "base/oids.h"
#include "fuzz.h"
#include "types/locator.h"

namespace shoal::fuzz {
namespace {

std::string as_array(std::string_view element) {
  std::string array = "{\"";
  for (const char c : element) array.append(c == '"' || c == '\\' ? "\\" : "").push_back(c);
  return array + "\"}";
}

}  // namespace

void key_values(Input input) {
  using namespace oid;
  const Oid key_type =
      input.pick({kInt2, kInt4, kInt8, kText, kVarchar, kUuid, kDate, kTimestamp, kTimestamptz});
  const auto key = types::key_type_of(key_type, input.pick({-1, 4, 6}));
  const auto use = input.pick({types::KeyUse::compare, types::KeyUse::store});
  const types::Encodings encodings{input.pick({"UTF8", "LATIN1", "SQL_ASCII", "EUC_JP"}),
                                   input.pick({"UTF8", "LATIN1", "SQL_ASCII"})};
  const Oid type = input.pick<Oid>({0, key_type, kInt8, kNumeric, kName, kDate, kTimestamptz,
                                    kInt4Array, kNumericArray, kTextArray, kUuidArray, kDateArray});
  const bool binary = input.flag(), is_loose = input.flag();
  const Value value{input.rest(), binary, type};

  const auto locate = [&](const Value& one, const types::Encodings& its_encodings) {
    const auto estimate = types::locate_key(one, key, use, its_encodings, is_loose);
    require(!estimate || estimate->low <= estimate->high, "an estimate's ends are in order");
    return true;
  };
  locate(value, encodings);
  types::visit_key_array(value, key, encodings, locate);
  types::hash_key_array(value, key, encodings);
  types::hash_key(value, key, use, encodings);

  const auto hash = types::hash_key({value.bytes}, key, types::KeyUse::compare, encodings);
  const auto hashes = types::hash_key_array({as_array(input.rest())}, key, encodings);
  require(!hash || !hashes || *hashes == std::vector{*hash}, "a key hashes alike in an array");
}

}  // namespace shoal::fuzz
