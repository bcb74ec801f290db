#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "base/error.h"
#include "catalog/catalog.h"
#include "catalog/load_code.h"
#include "catalog/load_schema.h"
#include "catalog/unpack.h"

// Reads what metastore/sql/catalog.sql writes.
namespace shoal::catalog {
namespace {

using Json = nlohmann::json;

std::string text_of(const Json& value) {
  return value.is_null() ? "" : value.get<std::string>();
}

// A "char" column; 0 if it is empty.
char letter_of(const Json& value) {
  return *value.get_ref<const std::string&>().c_str();
}

RelationKind kind_of(char relkind) {
  switch (relkind) {
    case 'v':
      return RelationKind::view;
    case 'm':
      return RelationKind::materialized_view;
    case 'S':
      return RelationKind::sequence;
    case 'f':
      return RelationKind::foreign_table;
    case 'i':
    case 'I':
      return RelationKind::index;
    default:
      return RelationKind::table;
  }
}

// `row` begins with a name, prokind, proretset and provolatile.
void add_overload(Function& function, const Json& row) {
  const char kind = letter_of(row[1]);
  function.aggregate |= kind == 'a';
  function.window |= kind == 'w';
  function.returns_set |= row[2].get<bool>();
  function.volatility = std::max(function.volatility, letter_of(row[3]));
}

class Loader {
 public:
  Loader(Json document, Catalog& catalog) : document_(std::move(document)), catalog_(catalog) {}

  void run() {
    catalog_.version = document_.at("version");
    catalog_.placement_version = document_.at("placement_version");
    catalog_.roles_version = document_.at("roles_version");
    catalog_.epoch = document_.at("epoch");
    catalog_.database = document_.at("database");
    catalog_.encoding = document_.at("encoding");
    catalog_.has_deferrable_triggers = document_.at("has_deferrable_triggers");
    catalog_.has_range_limits = document_.at("has_range_limits");
    read_shards();
    read_keyspaces();
    read_schema();
  }

  void read_partial_schema() {
    is_partial_ = true;
    read_schema();
  }

 private:
  void read_schema() {
    read_types();
    read_relations();
    read_code();
    read_columns();
    read_indexes();
    read_placements();
    read_clock_roles();
    read_hiding();
    read_watches();
    read_foreign_keys();
    read_plain_tables();
    read_global_indexes();
    read_triggers();
    read_policies();
    inherit_from_reached();
    fill_schemas();
    read_functions();
  }

  struct Draft {
    Oid schema = 0;
    Relation relation;
    std::vector<int> numbers;    // Each column's attnum.
    std::vector<int> modifiers;  // Each column's typmod, with domains looked through.
    std::vector<Reach> reaches;  // Directly.

    void add_write_code(const std::string& sql, unsigned events) {
      const auto [causes, added] = relation.code.causes.try_emplace(sql, 0U);
      causes->second |= events;
      if (added) relation.write_code.push_back(sql);
    }

    // Past the last column for an expression or a system column.
    std::size_t position_of(int number) const {
      return static_cast<std::size_t>(std::ranges::find(numbers, number) - numbers.begin());
    }
  };

  // What a table passes on to those whose writes reach it.
  struct Inheritance {
    StringMap<unsigned> causes;
    Watch watch;
    bool is_at_home = false;
  };

  struct Domain {
    Oid base = 0;
    int modifier = -1;
    std::vector<std::string> checks;
  };

  // An empty list arrives as null, over which a loop also runs zero times.
  const Json& rows(const char* name) const {
    static const Json kNone;
    return is_partial_ && !document_.contains(name) ? kNone : document_.at(name);
  }

  // Null for a relation that the catalog leaves out, such as a temporary one.
  Draft* find_draft(Oid oid) {
    const auto found = drafts_.find(oid);
    return found == drafts_.end() ? nullptr : &found->second;
  }

  void read_shards() {
    for (const Json& row : rows("shards")) {
      catalog_.shards.push_back(
          {.id = row[0], .name = row[1], .url = row[2], .is_removed = row[3]});
    }
    for (const Json& row : rows("replicas")) catalog_.shards.at(row[0]).replicas.push_back(row[1]);
    for (const Json& row : rows("oids")) {
      Shard& shard = catalog_.shards.at(row[0]);
      const Oid home = row[2];
      const Oid local = row[3];
      if (home == local) continue;
      if (row[1].get<bool>()) {
        shard.types_to_home[local] = home;
        shard.types_from_home[home] = local;
      } else {
        shard.relations_to_home[local] = home;
      }
    }
  }

  void read_keyspaces() {
    for (const Json& row : rows("keyspaces")) {
      placement::Keyspace keyspace{.name = row[0]};
      keyspace.is_geo = row[2] == "geo";
      if (keyspace.is_geo || row[2] == "directory") {
        auto& directory = catalog_.directories.by_name[keyspace.name];
        if (!directory) directory = std::make_shared<placement::Directory>();
        keyspace.use_directory(directory, catalog_.all_shards());
      }
      if (row[2] == "range") cut_ranges(keyspace, row[1]);
      for (const Json& share : row[1])
        keyspace.give(placement::KeySet::parse(text_of(share[1])), share[0]);
      read_moves(keyspace);
      catalog_.keyspaces.push_back(std::move(keyspace));
    }
  }

  void cut_ranges(placement::Keyspace& keyspace, const Json& shares) const {
    for (const Json& share : shares) keyspace.cut_at(placement::KeySet::parse(text_of(share[1])));
    for (const Json& wave : rows("waves")) {
      if (wave[0] == keyspace.name) keyspace.cut_at(placement::KeySet::parse(text_of(wave[4])));
    }
  }

  void read_moves(placement::Keyspace& keyspace) {
    for (const Json& row : rows("spares")) keyspace.has_spares |= row[0] == keyspace.name;
    catalog_.has_spares |= keyspace.has_spares;
    const auto waves = std::make_shared<placement::Waves>();
    for (const Json& row : rows("waves")) {
      if (row[0] != keyspace.name) continue;
      waves->add(row[1], row[2], row[3], placement::KeySet::parse(text_of(row[4])));
      add_shard(keyspace.shards, row[2]);
      add_shard(keyspace.shards, row[3]);
    }
    if (waves->all().empty()) return;
    waves->sort();
    keyspace.waves = waves;
    catalog_.has_gates = true;
  }

  void read_types() {
    for (const Json& row : rows("types")) {
      const Oid oid = row[0];
      Type type{.inner = row[2]};
      if (letter_of(row[1]) == 'c') type.kind = Type::Kind::composite;
      if (letter_of(row[1]) == 'd') {
        type.kind = Type::Kind::domain;
        domains_[oid] = {.base = type.inner, .modifier = row[3]};
      }
      catalog_.types[oid] = type;
    }
  }

  void read_relations() {
    drafts_.reserve(rows("relations").size());
    for (const Json& row : rows("relations")) {
      Draft& draft = drafts_[row[0].get<Oid>()];
      draft.schema = row[1];
      draft.relation.oid = row[0];
      draft.relation.name = row[2];
      draft.relation.kind = kind_of(letter_of(row[3]));
      draft.relation.partitioned = letter_of(row[3]) == 'p';
      draft.relation.row_security = row[4];
      draft.relation.acts_as = text_of(row[5]);
      catalog_.has_sequences |= draft.relation.kind == RelationKind::sequence;
    }
  }

  void read_code() {
    for (const Json& row : rows("code")) {
      const Oid owner = row[0];
      const Json& use = row[1];
      if (use == "domain") {
        domains_.at(owner).checks.push_back(row[2]);
      } else if (Draft* draft = find_draft(owner)) {
        if (use == "view") draft->relation.view_sql = row[2];
        if (use == "write") draft->add_write_code(row[2], row[3]);
      }
    }
  }

  void read_columns() {
    for (const Json& row : rows("columns")) {
      Draft& draft = drafts_.at(row[0].get<Oid>());
      Column column{.name = row[2],
                    .type = row[3],
                    .type_sql = row[5],
                    .default_sql = text_of(row[6]),
                    .identity = letter_of(row[7]),
                    .generated = row[8],
                    .base_type_sql = row[9]};
      column.uses_sequence =
          column.identity != 0 || column.default_sql.find("nextval(") != std::string::npos;
      if (!column.uses_sequence && !column.default_sql.empty()) {
        draft.add_write_code(column.default_sql, kInsert | kUpdate);
      }

      int modifier = row[4];
      while (domains_.contains(column.type)) {
        const Domain& domain = domains_.at(column.type);
        for (const std::string& check : domain.checks)
          draft.add_write_code(check, kInsert | kUpdate);
        column.type = domain.base;
        modifier = domain.modifier;
      }
      draft.numbers.push_back(row[1]);
      draft.modifiers.push_back(modifier);
      draft.relation.columns.push_back(std::move(column));
    }
  }

  void read_indexes() {
    for (const Json& row : rows("indexes")) {
      Draft& draft = drafts_.at(row[0].get<Oid>());
      Index index;
      for (const Json& number : row[1]) {
        const std::size_t position = draft.position_of(number);
        if (position == draft.numbers.size()) break;
        index.columns.push_back(position);
      }
      index.unique = row[2].get<bool>() && index.columns.size() == row[1].size();
      index.primary = row[3];
      if (!index.columns.empty()) draft.relation.indexes.push_back(std::move(index));
    }
  }

  void read_placements() {
    for (const Json& row : rows("placed")) {
      Draft* draft = find_draft(row[0]);
      if (draft == nullptr) continue;
      if (row[1].is_null()) {
        draft->relation.distribution = Distribution::reference;
      } else {
        distribute(*draft, row[1], row[2], row.at(3));
        for (const Json& salt : row.at(4))
          draft->relation.salts.push_back({salt.at("hash"), salt.at("first"), salt.at("ways")});
      }
    }
  }

  void read_clock_roles() {
    for (const Json& row : rows("clock_roles")) {
      Draft* draft = find_draft(row[0]);
      if (draft != nullptr) draft->relation.clock_roles = row[1].get<std::vector<std::string>>();
    }
  }

  void read_hiding() {
    for (const Json& row : rows("hiding")) {
      Draft* draft = find_draft(row[0]);
      if (draft != nullptr)
        draft->relation.hiding = Hiding{row[1], row[2].get<std::vector<std::string>>()};
    }
  }

  void read_global_indexes() {
    using enum GlobalIndex::Kind;
    for (const Json& row : rows("global_indexes")) {
      Draft& draft = drafts_.at(row[0].get<Oid>());
      GlobalIndex& index = draft.relation.global_indexes.emplace_back();
      index.id = row[1];
      index.kind = row[2] == "id" ? id : row[2] == "unique" ? unique : lookup;
      if (!row[3].is_null()) index.column = draft.position_of(row[3]);
    }
  }

  void read_triggers() {
    for (const Json& row : rows("triggers")) {
      Draft* draft = find_draft(row[0]);
      if (draft == nullptr) continue;
      const Trigger& trigger = draft->relation.code.triggers.emplace_back(load_trigger(row));
      for (const std::string& name : trigger.transition_tables)
        catalog_.transition_tables.push_back(name);
    }
  }

  void read_policies() {
    for (const Json& row : rows("policies")) {
      if (Draft* draft = find_draft(row[0]))
        draft->relation.code.policies.push_back(load_policy(row));
    }
    for (const Json& role : rows("unbound_roles")) catalog_.unbound_roles.push_back(role);
    for (const Json& row : rows("role_members"))
      catalog_.role_members[row[0].get<Oid>()] = row[1].get<std::vector<std::string>>();
  }

  void read_watches() {
    for (const Json& row : rows("watches")) {
      Draft& draft = drafts_.at(row[0].get<Oid>());
      Watch& watch = draft.relation.watch;
      watch.inserts |= row[1].get<bool>();
      draft.relation.insert_watchers += row[1].get<bool>() ? 1 : 0;
      watch.deletes |= row[2].get<bool>();
      for (const Json& number : row[3])
        watch.columns.push_back(draft.relation.columns.at(draft.position_of(number)).name);
    }
  }

  void read_plain_tables() {
    for (const Json& row : rows("plain_tables")) {
      Draft& draft = drafts_.at(row[0].get<Oid>());
      const auto observed = row[3].get<std::set<int>>();
      Plain plain{.is_referenced = row[1], .defers_checks = row[2]};
      for (const int number : draft.numbers)
        plain.is_observed.push_back(observed.contains(number) || observed.contains(0));
      for (const ForeignKey& key : draft.relation.foreign_keys) {
        for (const std::size_t column : key.columns) plain.is_observed.at(column) = true;
      }
      draft.relation.plain = std::move(plain);
    }
  }

  void read_foreign_keys() {
    for (const Json& row : rows("foreign_keys")) {
      ForeignKey key{.name = row[1],
                     .parent = row[3],
                     .crosses_shards = row[5],
                     .same_key = row[6],
                     .deferrable_triggers = text_of(row[7]),
                     .tag = row[8]};
      Draft& child = drafts_.at(row[0].get<Oid>());
      for (const Json& number : row[2]) key.columns.push_back(child.position_of(number));
      for (const Json& number : row[4])
        key.parent_columns.push_back(drafts_.at(key.parent).position_of(number));
      child.relation.foreign_keys.push_back(std::move(key));
    }
  }

  void distribute(Draft& draft, const std::string& keyspace_name, const Json& key,
                  const Json& traits) const {
    Relation& relation = draft.relation;
    const auto& keyspaces = catalog_.keyspaces;
    relation.distribution = Distribution::sharded;
    relation.keyspace = static_cast<std::size_t>(
        std::ranges::find(keyspaces, keyspace_name, &placement::Keyspace::name) -
        keyspaces.begin());
    for (const Json& number : key) relation.key.push_back(draft.position_of(number));
    for (const std::size_t column : relation.key) {
      types::KeyType& type = relation.key_types.emplace_back(
          types::key_type_of(relation.columns.at(column).type, draft.modifiers.at(column)));
      if (traits.is_null()) continue;
      const Json& own = traits.at(relation.key_types.size() - 1);
      type.sorts_as_locator = own.at(0);
      type.is_nullable = own.at(1);
    }
  }

  std::vector<Reach> reached_from(const Draft& start) {
    std::vector<Reach> all;
    for (const Event cause : kWrites) {
      std::map<Oid, unsigned> reached;
      for (std::vector<std::pair<const Draft*, unsigned>> pending{{&start, cause}};
           !pending.empty();) {
        const auto [draft, events] = pending.back();
        pending.pop_back();
        for (const Reach& next : draft->reaches) {
          if ((next.cause & events) == 0) continue;
          unsigned& known = reached[next.table];
          if ((next.events & ~known) != 0)
            pending.emplace_back(&drafts_.at(next.table), next.events);
          known |= next.events;
        }
      }
      for (const auto& [table, events] : reached) all.push_back({table, cause, events});
    }
    return all;
  }

  // `own` has the tables' code and watches, without what they inherit.
  static void inherit(Draft& heir, const boost::unordered_flat_map<Oid, Inheritance>& own) {
    Relation& relation = heir.relation;
    std::set<std::string> runs_on_shards(relation.write_code.begin(), relation.write_code.end());
    std::set<Oid> watched{relation.oid};
    for (const Reach& reach : relation.code.reaches) {
      const Inheritance& other = own.at(reach.table);
      for (const auto& [sql, events] : other.causes) {
        if ((events & reach.events) == 0) continue;
        heir.add_write_code(sql, reach.cause);
        if (!other.is_at_home) runs_on_shards.insert(sql);
      }
      if (reach.cause == kTruncate || !watched.insert(reach.table).second) continue;
      Watch& watch = relation.watch;
      const std::vector<std::string>& columns = other.watch.columns;
      watch.inserts |= other.watch.inserts;
      watch.deletes |= other.watch.deletes || !columns.empty();
      watch.columns.insert(watch.columns.end(), columns.begin(), columns.end());
    }
    if (relation.distribution != Distribution::sharded) return;
    for (const std::string& sql : relation.write_code) {
      if (!runs_on_shards.contains(sql)) relation.code.at_home.push_back(sql);
    }
  }

  void inherit_from_reached() {
    boost::unordered_flat_map<Oid, Inheritance> own;
    for (const Json& row : rows("reaches")) {
      Draft* source = find_draft(row[0]);
      const Draft* target = find_draft(row[1]);
      if (source == nullptr || target == nullptr) continue;
      const Relation& table = target->relation;
      source->reaches.push_back({table.oid, static_cast<Event>(row[2].get<unsigned>()), row[3]});
      own[table.oid] = {table.code.causes, table.watch, table.distribution == Distribution::home};
    }
    for (auto& [oid, draft] : drafts_) {
      draft.relation.code.on_write = draft.relation.write_code;
      if (draft.reaches.empty()) continue;
      draft.relation.code.reaches = reached_from(draft);
      inherit(draft, own);
    }
  }

  void fill_schemas() {
    boost::unordered_flat_map<Oid, std::string> names;
    for (const Json& row : rows("schemas")) {
      const std::string& name = names[row[0].get<Oid>()] = row[1];
      Schema& schema = catalog_.schemas[name];
      if (!row[2].is_null()) schema.users = row[2].get<std::vector<std::string>>();
    }
    for (auto& [oid, draft] : drafts_) {
      draft.relation.schema = names.at(draft.schema);
      Relation& slot = catalog_.schemas.at(draft.relation.schema).relations[draft.relation.name];
      slot = std::move(draft.relation);
    }
  }

  void read_functions() {
    for (const Json& row : rows("functions")) {
      const std::string name = row[0];
      const Function* known = catalog_.find_function(name);
      Function& function =
          catalog_.functions.try_emplace(name, known ? *known : Function{}).first->second;
      function.builtin = false;
      add_overload(function, row);
      for (const Json& body : row[4]) function.bodies.push_back(body);
      function.effects.writes |= row[5].get<bool>();  // Volatile, and with no text to read.
      function.routines.push_back(load_routine(row[6], row[4], catalog_));
    }
    for (const Json& row : rows("operators")) {
      catalog_.operators[row[0].get<std::string>()].push_back(row[1]);
    }
  }

  const Json document_;
  bool is_partial_ = false;
  Catalog& catalog_;
  boost::unordered_flat_map<Oid, Draft> drafts_;
  boost::unordered_flat_map<Oid, Domain> domains_;
};

}  // namespace

std::shared_ptr<const Functions> load_builtins(std::string_view json) {
  auto builtins = std::make_shared<Functions>();
  for (const Json& row : unpack(json)) {
    Function& function = (*builtins)[row[0].get<std::string>()];
    function.builtin = true;
    add_overload(function, row);
  }
  derive_builtin_effects(*builtins);
  return builtins;
}

Snapshot load(std::string_view json, std::shared_ptr<const Functions> builtins,
              placement::Directories directories) {
  auto catalog = std::make_shared<Catalog>();
  catalog->directories = std::move(directories);
  catalog->builtins = std::move(builtins);
  try {
    Loader(unpack(json), *catalog).run();
  } catch (const Error&) {
    throw;
  } catch (const std::exception& failure) {
    throw Error("XX001", "could not read the catalog").detail(failure.what());
  }
  derive_effects(*catalog);
  return catalog;
}

Snapshot load_schema(Json document, Catalog cluster) {
  auto catalog = std::make_shared<Catalog>(std::move(cluster));
  Loader(std::move(document), *catalog).read_partial_schema();
  derive_effects(*catalog);
  return catalog;
}

}  // namespace shoal::catalog
