#pragma once

#include <boost/container/small_vector.hpp>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "sql/query.h"
#include "types/locator.h"

namespace shoal::planner {

// A literal or a parameter, with the casts and the sign around it.
struct Constant {
  enum class Source {
    null,
    literal,
    parameter,
    opaque,  // A constant whose value only a server can tell.
  } source = Source::null;
  bool negated = false;
  bool is_array = false;     // Stands for each of its elements.
  bool is_loose = false;     // A set operation may give it another type.
  bool is_repeated = false;  // A parameter that may take its type from another of its uses.
  Oid type = 0;              // A literal's; 0 if it is quoted.
  Oid cast = 0;              // For an array, the array type.
  int cast_length = -1;      // Of a cast to varchar(n).
  std::size_t parameter = 0;
  std::string text;
};

// Nothing if `expr` is not constant. `exact_strings` says that non-ASCII strings in the tree are as
// the client's encoding has them.
std::optional<Constant> to_constant(const sql::Expr& expr, bool exact_strings);
// Applies `cast`, or for an array the same cast of its elements, to `constant`.
void apply_cast(const sql::Expr& cast, bool as_array, Constant& constant);

// As LIMIT takes it: `otherwise` for NULL, and nothing where only a server can tell.
std::optional<std::int64_t> to_count(const Constant& constant, Values parameters,
                                     std::int64_t otherwise);

Oid number_type(std::string_view number);
// The built-in type that `cast` names if a key can have it or be compared with it, else 0.
Oid cast_type(const sql::Expr& cast);
using types::family_of;

using Hashes = boost::container::small_vector<std::uint64_t, 8>;
using Estimates = boost::container::small_vector<types::Estimate, 2>;

// Works out the hashes or the locators of constants, for one key column and one set of parameters.
struct Hasher {
  const types::KeyType& key;
  types::KeyUse use;
  const types::Encodings& encodings;
  Values parameters;

  std::optional<std::uint64_t> hash(const Constant& constant) const;
  // These return false where only a server can tell.
  bool append(const Constant& constant, Hashes& to) const;
  bool append_range(const Constant& low, const Constant& high, Hashes& to) const;
  bool locate(std::span<const Constant> list, Estimates& to) const;
};

}  // namespace shoal::planner
