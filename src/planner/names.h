#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "planner/planner.h"
#include "sql/parser.h"

namespace shoal::planner {

// What a relation's name refers to. Neither is set for a name that the catalog does not know.
struct Resolved {
  const catalog::Relation* relation = nullptr;
  bool temporary = false;

  bool is(catalog::Distribution distribution) const {
    return relation != nullptr && relation->distribution == distribution;
  }
};

// Resolves names as PostgreSQL does for one session.
class Names {
 public:
  explicit Names(const Context& context);
  // For SQL from the catalog, which is schema-qualified and in UTF-8.
  Names for_catalog_text() const;
  Names for_view(const catalog::Relation& view) const;

  const catalog::Catalog& catalog() const { return *context_->catalog; }
  const Context& context() const { return *context_; }
  const types::Encodings& encodings() const { return encodings_; }
  sql::Dialect dialect() const { return {encodings_.client, standard_strings_}; }
  bool has_several_shards() const { return catalog().all_shards().size() > 1; }

  // These convert text between the statement and the catalog, or throw 0A000. A name is also cut
  // short as the server cuts it.
  std::string spelling(std::string_view name) const;
  std::string catalog_text(std::string_view text) const;
  std::string client_text(std::string_view text) const;
  Resolved find(const sql::Name& name) const;
  // The schema in which a new object of this name would be made.
  std::string creation_schema(const sql::Name& name) const;
  bool searches(std::string_view schema) const;
  const std::vector<std::string>& path() const { return path_; }
  // False if PostgreSQL passes the policy by, or raises an error in place of running it.
  bool is_bound_by(const catalog::Policy& policy) const;

 private:
  std::string client_bytes() const;
  Resolved find_in(std::string_view schema, const std::string& name) const;

  const Context* context_;
  types::Encodings encodings_;
  bool standard_strings_;
  std::string role_;
  std::string view_owner_;         // If tables are read with its rights.
  std::vector<std::string> path_;  // Those listed that exist and that the role may use.
};

}  // namespace shoal::planner
