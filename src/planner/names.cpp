#include "planner/names.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "types/moment.h"

namespace shoal::planner {
namespace {

constexpr std::size_t kMaxNameBytes = 63;

constexpr std::size_t kMaxCharacterBytes = 4;
constexpr const char* kCatalogEncoding = "UTF8";

Error cannot_convert(const types::Encodings& encodings) {
  return unsupported("cannot resolve a non-ASCII name in client encoding " + encodings.client,
                     "Set client_encoding to UTF8.");
}

// In another encoding than UTF-8, the server counts other bytes than the catalog has.
std::string truncated(std::string name, std::string_view server_encoding) {
  if (name.size() <= kMaxNameBytes ||
      (server_encoding != kCatalogEncoding && !types::is_plain_ascii(name)))
    return name;
  std::size_t size = kMaxNameBytes;
  while (size > 0 && (name[size] & 0xC0) == 0x80) --size;
  name.resize(size);
  return name;
}

std::vector<std::string> split_path(std::string_view path) {
  std::vector<std::string> names(1);
  bool quoted = false;
  for (std::size_t i = 0; i < path.size(); ++i) {
    if (path[i] == '"') {
      if (!quoted && i > 0 && path[i - 1] == '"') names.back() += '"';
      quoted = !quoted;
    } else if (quoted) {
      names.back() += path[i];
    } else if (path[i] == ',') {
      names.emplace_back();
    } else if (static_cast<unsigned char>(path[i]) > ' ') {
      names.back() += lowercase(path.substr(i, 1));
    }
  }
  return names;
}

bool may_use(const catalog::Catalog& catalog, std::string_view schema, const std::string& role) {
  const auto found = catalog.schemas.find(schema);
  if (found == catalog.schemas.end()) return false;
  const auto& users = found->second.users;
  return !users || std::ranges::find(*users, role) != users->end();
}

}  // namespace

Names::Names(const Context& context)
    : context_(&context),
      encodings_{context.client_encoding, context.catalog->encoding,
                 types::widest_offset(context.time_zone)},
      standard_strings_(context.standard_conforming_strings) {
  const auto stored = [this](const std::string& name) {
    return truncated(
        types::to_server_encoding(name, {client_bytes(), kCatalogEncoding}).value_or(name),
        encodings_.server);
  };
  role_ = stored(context.role);
  for (const std::string& listed : split_path(context.search_path)) {
    std::string schema = listed == "$user" ? role_ : stored(listed);
    if (schema == "pg_temp" || may_use(catalog(), schema, role_))
      path_.push_back(std::move(schema));
  }
}

Names Names::for_catalog_text() const {
  Names names = *this;
  names.encodings_.client = kCatalogEncoding;
  names.standard_strings_ = true;
  names.path_ = {"pg_catalog", "pg_temp"};
  return names;
}

Names Names::for_view(const catalog::Relation& view) const {
  Names names = for_catalog_text();
  names.view_owner_ = view.acts_as;
  return names;
}

bool Names::is_bound_by(const catalog::Policy& policy) const {
  return context_->row_security &&
         policy.binds(view_owner_.empty() ? role_ : view_owner_, catalog());
}

// The encoding that the statement's bytes are really in. With SQL_ASCII, nothing is converted.
std::string Names::client_bytes() const {
  const bool unconverted = encodings_.client == "SQL_ASCII" || encodings_.server == "SQL_ASCII";
  return unconverted ? encodings_.server : encodings_.client;
}

std::string Names::catalog_text(std::string_view text) const {
  if (types::is_plain_ascii(text)) return std::string(text);
  if (!types::embeds_ascii(encodings_.client)) {
    auto converted = types::to_server_encoding(text, {client_bytes(), kCatalogEncoding});
    if (converted) return std::move(*converted);
  }
  if (has_several_shards()) throw cannot_convert(encodings_);
  return std::string(text);
}

std::string Names::client_text(std::string_view text) const {
  auto converted = types::to_server_encoding(text, {kCatalogEncoding, client_bytes()});
  if (!converted) throw cannot_convert(encodings_);
  return std::move(*converted);
}

std::string Names::spelling(std::string_view name) const {
  if (types::is_plain_ascii(name)) return std::string(name);
  const bool may_be_cut = name.size() + kMaxCharacterBytes > kMaxNameBytes + 1;
  if (may_be_cut && encodings_.server != kCatalogEncoding && client_bytes() != encodings_.server &&
      has_several_shards()) {
    throw unsupported(
        "cannot resolve a long non-ASCII name in client encoding " + encodings_.client,
        "Use a shorter name, or set client_encoding to " + encodings_.server + ".");
  }
  return truncated(catalog_text(name), encodings_.server);
}

bool Names::searches(std::string_view schema) const {
  return std::ranges::find(path_, schema) != path_.end();
}

Resolved Names::find_in(std::string_view schema, const std::string& name) const {
  if (schema == "pg_temp") {
    const auto& temporary = context_->temporary_relations;
    return {nullptr, std::ranges::find(temporary, name) != temporary.end()};
  }
  const auto found = catalog().schemas.find(schema);
  if (found == catalog().schemas.end()) return {};
  const auto relation = found->second.relations.find(spelling(name));
  return {relation == found->second.relations.end() ? nullptr : &relation->second};
}

Resolved Names::find(const sql::Name& name) const {
  if (!name.database.empty() && spelling(name.database) != catalog().database) return {};
  if (name.schema.starts_with("pg_temp")) return {nullptr, true};
  if (!name.schema.empty()) return find_in(spelling(name.schema), name.name);

  Resolved result;
  const auto is_in = [&](std::string_view schema) {
    result = find_in(schema, name.name);
    return result.relation != nullptr || result.temporary;
  };
  for (const std::string_view implicit : {"pg_temp", "pg_catalog"}) {
    if (!searches(implicit) && is_in(implicit)) return result;
  }
  return std::ranges::any_of(path_, is_in) ? result : Resolved{};
}

std::string Names::creation_schema(const sql::Name& name) const {
  if (name.schema.starts_with("pg_temp")) return "pg_temp";
  if (!name.schema.empty()) return name.schema;
  return path_.empty() ? "" : path_.front();
}

}  // namespace shoal::planner
