#pragma once

#include <span>
#include <string>
#include <string_view>

// The advisor must place keys and read a schema exactly as a cluster does, in a database where it
// may create nothing. So it takes the definitions of schema shoal from the metastore's scripts, and
// spells them out in its queries.
namespace shoal::advisor {

// Puts the definitions of the views and functions that `query` names in their place. A function
// must be one expression or one query. `stand_ins` is a script whose definitions take precedence,
// as do those of sql/stand_ins.sql.
std::string spell_out(std::string_view query, std::string_view stand_ins = "");

// The expression of one overload, such as "key_hash(key text)", in terms of its parameters.
std::string_view expression_of(std::string_view signature);

// A query for the document of shoal.catalog, with only these lists.
std::string catalog_query(std::span<const std::string_view> lists);

}  // namespace shoal::advisor
