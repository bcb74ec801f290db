#include "catalog/effects.h"

#include <deque>
#include <map>
#include <tuple>

#include "base/text.h"
#include "catalog/catalog.h"
#include "catalog/effects_usage.h"

namespace shoal::catalog {
namespace {

// Bounds how often a node of the graph below can change.
constexpr std::size_t kMaxSettings = 16;

// A keyspace, and the name of a column that holds its keys.
using Key = std::pair<std::size_t, std::string>;

// Some code, or a name that stands for several pieces of it.
struct Node {
  Effects effects;
  bool strays = false;  // May need rows of a sharded table that its own shard lacks.
  // The fields of its own row by which it finds sharded rows. The table that runs it judges them.
  std::set<Key> key_fields;
  // The keyspaces whose rows it finds by a variable, and all the fields that one could hold.
  std::set<std::size_t> variable_keys;
  std::set<std::string> fields;
  const Relation* table = nullptr;
  bool queued = false;
  std::vector<Node*> users;
};

// Every relation that a name may mean, since the search_path is not known.
struct Target {
  Node node;
  bool exists = false;
  // Of those that are sharded.
  std::set<Key> keys;
  std::set<std::string> sequence_columns;
};

// A field that the table lacks belongs to another, which a cascade reaches.
bool leads_elsewhere(const Key& field, const Relation& table) {
  const auto column = std::ranges::find(table.columns, field.second, &Column::name);
  if (table.distribution != Distribution::sharded || column == table.columns.end()) return false;
  return field != Key(table.keyspace, table.columns[table.key[0]].name);
}

// Effects flow along this graph from what is used to its users.
class Graph {
 public:
  explicit Graph(const Catalog& catalog) : catalog_(catalog) {}

  // The node that starts out as `effects`, which must outlive the graph.
  Node& node_of(const Effects& effects) {
    const auto [found, added] = by_address_.try_emplace(&effects);
    if (added) found->second = &nodes_.emplace_back(Node{effects});
    return *found->second;
  }

  void add_usage(Node& node, const Usage& usage) {
    node.effects.add(usage.effects);
    node.fields.insert(usage.trigger_fields.begin(), usage.trigger_fields.end());
    for (const TableUse& use : usage.tables) add_table(node, use);
    for (const QualifiedName& call : usage.calls) add_call(node, call);
    for (const std::string& symbol : usage.operators) add_operator(node, symbol);
    for (const QualifiedName& name : usage.altered) {
      if (target(name, false).exists) {
        node.effects.changes_schema = true;
      } else {
        node.effects.holds_state = node.effects.needs_home = true;  // It can only be temporary.
      }
    }
  }

  void add_table(Node& node, const TableUse& use) {
    Target& table = target(use.table, use.access != Access::read);
    if (!table.exists && use.guessed) return;
    if (!table.exists) node.effects.needs_home = true;  // Perhaps a temporary table.
    table.node.users.push_back(&node);
    if (use.access != Access::insert) {
      for (const Key& key : table.keys) add_lookup(node, use, key);
      return;
    }
    for (const std::string& column : table.sequence_columns) {
      node.effects.needs_home |= !use.mentions->contains(column);
    }
  }

  bool has_uneven_rows(const QualifiedName& name) {
    return std::ranges::any_of(candidates(name), [](const Relation* relation) {
      return relation->distribution != Distribution::reference &&
             relation->schema != "pg_catalog" && relation->schema != "information_schema";
    });
  }

  // Spreads effects until nothing changes.
  void settle() {
    std::deque<Node*> queue;
    const auto enqueue = [&queue](Node& node) {
      if (!std::exchange(node.queued, true)) queue.push_back(&node);
    };
    for (Node& node : nodes_) enqueue(node);
    for (auto& [name, table] : targets_) enqueue(table.node);
    for (; !queue.empty(); queue.pop_front()) {
      Node& used = *queue.front();
      Effects& effects = used.effects;
      used.queued = false;
      if (used.table != nullptr) judge_fields(used);
      effects.unshareable |= effects.writes || effects.holds_state || effects.changes_settings;
      for (Node* user : used.users) {
        if (user != &used && absorb(*user, used)) enqueue(*user);
      }
    }
  }

 private:
  void judge_fields(Node& node) {
    for (const Key& field : node.key_fields) node.strays |= leads_elsewhere(field, *node.table);
    for (const std::size_t keyspace : node.variable_keys) {
      const auto holds_key = [&](const std::string& name) {
        return all_keys().contains({keyspace, name}) &&
               !leads_elsewhere({keyspace, name}, *node.table);
      };
      node.strays |= !node.fields.empty() && std::ranges::none_of(node.fields, holds_key);
    }
  }

  static bool absorb(Node& user, const Node& used) {
    const auto state = [&user] {
      return std::tuple(user.effects, user.strays,
                        user.key_fields.size() + user.variable_keys.size() + user.fields.size());
    };
    const auto before = state();
    user.effects.add(used.effects);
    user.strays |= used.strays;
    if (used.table == nullptr) {
      user.key_fields.insert(used.key_fields.begin(), used.key_fields.end());
      user.variable_keys.insert(used.variable_keys.begin(), used.variable_keys.end());
      user.fields.insert(used.fields.begin(), used.fields.end());
    }
    return before != state();
  }

  // Rows are on the code's own shard if their key equals the row's, or another table's key.
  // A variable must be able to hold the row's key. A call is taken on trust.
  void add_lookup(Node& node, const TableUse& use, const Key& key) {
    if (!use.equalities) {
      node.strays |= !use.mentions->contains(key.second);
      return;
    }
    bool found = false;
    for (auto [at, end] = use.equalities->equal_range(key.second); at != end; ++at) {
      const auto& [qualifier, other] = at->second;
      if (!qualifier.empty() && qualifier != use.alias && qualifier != use.table.name) continue;
      if (other.qualifier.empty() && !other.name.empty()) node.variable_keys.insert(key.first);
      const bool of_own_row = other.is_trigger_field() ||
                              (node.table != nullptr && other.qualifier == node.table->name);
      if (of_own_row) node.key_fields.insert({key.first, other.name});
      found |= other.qualifier.empty()
                   ? !other.literal
                   : other.is_trigger_field() || all_keys().contains({key.first, other.name});
    }
    node.strays |= !found;
  }

  const std::set<Key>& all_keys() {
    if (!all_keys_.empty()) return all_keys_;
    for (const auto& [schema_name, schema] : catalog_.schemas) {
      for (const auto& [name, relation] : schema.relations) add_keys(relation, all_keys_);
    }
    return all_keys_;
  }

  static void add_keys(const Relation& relation, std::set<Key>& to) {
    for (const std::size_t key : relation.key)
      to.emplace(relation.keyspace, relation.columns[key].name);
  }

  void add_call(Node& node, const QualifiedName& call) {
    if (call.schema == "pg_temp") node.effects.needs_home = true;
    if (const Function* function = catalog_.find_function(call.name)) {
      node_of(function->effects).users.push_back(&node);
    }
  }

  void add_operator(Node& node, const std::string& symbol) {
    const auto functions = catalog_.operators.find(symbol);
    if (functions == catalog_.operators.end()) return;
    Node*& group = operators_[symbol];
    if (group == nullptr) {
      group = &nodes_.emplace_back();
      for (const std::string& name : functions->second) add_call(*group, {"", name});
    }
    group->users.push_back(&node);
  }

  Target& target(const QualifiedName& name, bool written) {
    const auto [found, added] = targets_.try_emplace({name.schema, name.name, written});
    if (added) {
      for (const Relation* relation : candidates(name))
        add_relation(found->second, *relation, written);
    }
    return found->second;
  }

  std::vector<const Relation*> candidates(const QualifiedName& name) {
    if (!name.schema.empty()) {
      const auto schema = catalog_.schemas.find(name.schema);
      if (schema == catalog_.schemas.end()) return {};
      const auto found = schema->second.relations.find(name.name);
      if (found == schema->second.relations.end()) return {};
      return {&found->second};
    }
    if (by_name_.empty()) {
      for (const auto& [schema_name, schema] : catalog_.schemas) {
        for (const auto& [key, relation] : schema.relations) by_name_[key].push_back(&relation);
      }
    }
    return by_name_[name.name];
  }

  void add_relation(Target& table, const Relation& relation, bool written) {
    table.exists = true;
    node_of(relation.on_read).users.push_back(&table.node);
    if (written) node_of(relation.on_write).users.push_back(&table.node);
    Effects& effects = table.node.effects;
    effects.sends_errands |= written && relation.watch.any();
    if (relation.distribution == Distribution::sharded) {
      effects.uses_sharded = true;
      add_keys(relation, table.keys);
      for (const Column& column : relation.columns) {
        if (column.uses_sequence) table.sequence_columns.insert(column.name);
      }
    } else if (relation.distribution == Distribution::reference) {
      effects.writes_reference |= written;
      effects.needs_home |= written;
    } else if (relation.kind != RelationKind::view || relation.view_sql.empty()) {
      effects.needs_home = true;
      // System views show sessions, locks and snapshots of statistics.
      effects.unshareable |= relation.kind == RelationKind::view;
    }
  }

  const Catalog& catalog_;
  std::deque<Node> nodes_;
  boost::unordered_flat_map<const Effects*, Node*> by_address_;
  std::map<std::tuple<std::string, std::string, bool>, Target> targets_;
  StringMap<Node*> operators_;
  StringMap<std::vector<const Relation*>> by_name_;
  std::set<Key> all_keys_;
};

void add_function(Graph& graph, const Catalog& catalog, const std::string& name,
                  const Function& function) {
  Node& node = graph.node_of(function.effects);
  if (function.volatility == 'v') node.effects.unshareable = true;
  for (const std::string& body : function.bodies) graph.add_usage(node, scan_body(body));
  const bool shadows = catalog.builtins && catalog.builtins->contains(name);
  if (shadows) node.effects.add(catalog.builtins->find(name)->second.effects);
  if (function.volatility == 'v' && function.bodies.empty()) node.effects.writes = true;
}

void add_view_query(Graph& graph, const Relation& view) {
  const Usage query = scan_sql(view.view_sql);
  Node& on_write = graph.node_of(view.on_write);
  graph.add_usage(on_write, query);
  if (view.kind == RelationKind::materialized_view) return;  // Only REFRESH runs its query.
  graph.add_usage(graph.node_of(view.on_read), query);
  // A view that is updatable by itself has one table in its FROM.
  const auto base = std::ranges::find_if(query.tables, &TableUse::outermost);
  if (base == query.tables.end()) return;
  TableUse written = *base;
  written.access = Access::modify;
  graph.add_table(on_write, written);
}

void add_relation_code(Graph& graph, const Relation& relation) {
  graph.node_of(relation.on_read).table = graph.node_of(relation.on_write).table = &relation;
  for (const std::string& code : relation.read_code) {
    graph.add_usage(graph.node_of(relation.on_read), scan_sql(code));
  }
  for (const std::string& code : relation.write_code) {
    graph.add_usage(graph.node_of(relation.on_write), scan_sql(code));
  }
  if (!relation.view_sql.empty()) add_view_query(graph, relation);
}

void store_result(Graph& graph, const Relation& relation, Effects& effects) {
  const Node& node = graph.node_of(effects);
  effects = node.effects;
  if (relation.distribution != Distribution::sharded) return;
  effects.uses_sharded = node.strays;
  effects.sends_errands |= effects.dynamic_sql;
  effects.dynamic_sql = false;
}

}  // namespace

void Effects::add(const Effects& other) {
  for (const auto flag :
       {&Effects::unshareable, &Effects::writes, &Effects::uses_sharded, &Effects::writes_reference,
        &Effects::sends_errands, &Effects::changes_schema, &Effects::dynamic_sql,
        &Effects::needs_home, &Effects::holds_state, &Effects::reads_sequence_state,
        &Effects::changes_settings, &Effects::unnamed_settings}) {
    this->*flag |= other.*flag;
  }
  for (const std::string& name : other.settings) add_setting(name);
}

void Effects::add_setting(std::string_view name) {
  changes_settings = true;
  std::string lower = lowercase(name);
  if (std::ranges::find(settings, lower) != settings.end()) return;
  if (name.empty() || settings.size() >= kMaxSettings) {
    unnamed_settings = true;
  } else {
    settings.push_back(std::move(lower));
  }
}

Effects effects_of_code(std::string_view body, const Catalog& catalog) {
  const Effects none;
  Graph graph(catalog);
  Node& node = graph.node_of(none);
  graph.add_usage(node, scan_body(body));
  graph.settle();
  return node.effects;
}

bool reads_uneven_rows(std::string_view body, const Catalog& catalog) {
  Graph graph(catalog);
  const Usage usage = scan_body(body);
  return std::ranges::any_of(usage.tables, [&graph](const TableUse& use) {
    return use.for_rows && use.access == Access::read && graph.has_uneven_rows(use.table);
  });
}

void derive_effects(Catalog& catalog) {
  Graph graph(catalog);
  for (const auto& [name, function] : catalog.functions)
    add_function(graph, catalog, name, function);
  for (const auto& [schema_name, schema] : catalog.schemas) {
    for (const auto& [name, relation] : schema.relations) add_relation_code(graph, relation);
  }
  graph.settle();
  for (auto& [name, function] : catalog.functions)
    function.effects = graph.node_of(function.effects).effects;
  for (auto& [schema_name, schema] : catalog.schemas) {
    for (auto& [name, relation] : schema.relations) {
      store_result(graph, relation, relation.on_read);
      store_result(graph, relation, relation.on_write);
    }
  }
}

}  // namespace shoal::catalog
