#include "catalog/effects.h"

#include <deque>
#include <map>
#include <tuple>

#include "base/text.h"
#include "catalog/catalog.h"
#include "catalog/effects_usage.h"
#include "catalog/locality.h"

namespace shoal::catalog {
namespace {

// Bounds how often a node of the graph below can change.
constexpr std::size_t kMaxSettings = 16;

// Some code, or a name that stands for several pieces of it.
struct Node {
  Effects effects;
  bool queued = false;
  bool at_home = false;  // An errand takes it there, wherever its users run.
  std::vector<Node*> users;
};

// Every relation that a name may mean, since the search_path is not known.
struct Target {
  Node node;
  bool exists = false;
  std::set<std::string> sequence_columns;  // Of those that are sharded.
};

std::string hint_for_home_table(const Relation& table) {
  const std::string name = '"' + table.name + '"';
  if (table.kind != RelationKind::table || table.schema == "pg_catalog")
    return "Keep " + name + " out of that code.";
  return "Shard " + name +
         " with shoal.distribute, or, if the code only reads it, copy it with "
         "shoal.replicate.";
}

// By the verbs in the statement, which may be those of its other tables.
unsigned events_of(const TableUse& use) {
  if (use.access == Access::read) return 0;
  if (use.guessed || !use.mentions || use.mentions->contains("truncate")) return kAnyWrite;
  const unsigned events = (use.mentions->contains("insert") ? kInsert : 0U) |
                          (use.mentions->contains("update") ? kUpdate : 0U) |
                          (use.mentions->contains("delete") ? kDelete : 0U);
  return events == 0 ? kAnyWrite : events;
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

  // A node for code that `user` has an errand run on the home shard.
  Node& add_errand(Node& user) {
    return nodes_.emplace_back(Node{.at_home = true, .users = {&user}});
  }

  void add_usage(Node& node, const Usage& usage) {
    node.effects.add(usage.effects);
    for (const TableUse& use : usage.tables) add_table(node, use);
    for (const QualifiedName& call : usage.calls) add_call(node, call);
    for (const std::string& symbol : usage.operators) add_operator(node, symbol);
    for (const QualifiedName& name : usage.altered) {
      if (target(name, 0).exists) {
        node.effects.changes_schema = true;
      } else {
        node.effects.holds_state = node.effects.needs_home = true;  // It can only be temporary.
      }
    }
  }

  void add_table(Node& node, const TableUse& use) {
    Target& table = target(use.table, events_of(use));
    if (!table.exists && use.guessed) return;
    if (!table.exists && std::ranges::count(catalog_.transition_tables, use.table.name) > 0) return;
    // Perhaps a temporary table.
    if (!table.exists) node.effects.needs_home = node.effects.needs_primary = true;
    table.node.users.push_back(&node);
    if (use.access != Access::insert) return;
    for (const std::string& column : table.sequence_columns) {
      node.effects.draws |= !use.mentions->contains(column);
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
      effects.unshareable |= effects.writes || effects.holds_state || effects.changes_settings;
      for (Node* user : used.users) {
        if (user != &used && absorb(*user, used)) enqueue(*user);
      }
    }
  }

 private:
  static bool absorb(Node& user, const Node& used) {
    const Effects before = user.effects;
    user.effects.add(used.effects);
    if (used.at_home && !used.effects.outlasts_errand()) {
      user.effects.needs_home = before.needs_home;
      user.effects.home_hint = before.home_hint;
    }
    return before != user.effects;
  }

  void add_call(Node& node, const QualifiedName& call) {
    if (call.schema == "pg_temp") node.effects.needs_home = true;
    if (call.schema == "pg_temp" || call.schema == "shoal") node.effects.needs_primary = true;
    if (call.name == "start_saga") {  // Shoal's own functions have no bodies here.
      node.effects.writes = true;
      if (call.schema == "shoal") {
        node.effects.needs_home = true;
        node.effects.home_hint = "Call shoal.start_saga in a statement of its own.";
      }
    }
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

  Target& target(const QualifiedName& name, unsigned events) {
    const auto [found, added] = targets_.try_emplace({name.schema, name.name, events});
    if (added) {
      for (const Relation* relation : candidates(name))
        add_relation(found->second, *relation, events);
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
        if (schema_name == "shoal") continue;  // Users have their own "jobs" and "tables".
        for (const auto& [key, relation] : schema.relations) by_name_[key].push_back(&relation);
      }
    }
    return by_name_[name.name];
  }

  void add_relation(Target& table, const Relation& relation, unsigned events) {
    const bool written = events != 0;
    table.exists = true;
    node_of(relation.on_read).users.push_back(&table.node);
    for (std::size_t i = 0; i < kWrites.size(); ++i) {
      if ((kWrites[i] & events) != 0)
        node_of(relation.code.writes[i].effects).users.push_back(&table.node);
    }
    Effects& effects = table.node.effects;
    effects.needs_primary |= differs_on_replicas(relation);
    effects.sends_errands |= written && relation.watch.any();
    if (relation.distribution == Distribution::sharded) {
      effects.uses_sharded = true;
      effects.uses_geo |= catalog_.keyspaces.at(relation.keyspace).is_geo;
      for (const Column& column : relation.columns) {
        if (column.uses_sequence) table.sequence_columns.insert(column.name);
      }
    } else if (relation.distribution == Distribution::reference) {
      effects.writes_reference |= written;
      effects.needs_home |= written;
      if (written)
        effects.home_hint =
            "Keep writes to reference table \"" + relation.name + "\" out of that code.";
    } else if (relation.kind != RelationKind::view || relation.view_sql.empty()) {
      effects.needs_home = true;
      effects.home_hint = hint_for_home_table(relation);
      // System views show sessions, locks and snapshots of statistics.
      effects.unshareable |= relation.kind == RelationKind::view;
    }
  }

  const Catalog& catalog_;
  std::deque<Node> nodes_;
  boost::unordered_flat_map<const Effects*, Node*> by_address_;
  std::map<std::tuple<std::string, std::string, unsigned>, Target> targets_;
  StringMap<Node*> operators_;
  StringMap<std::vector<const Relation*>> by_name_;
};

void add_function(Graph& graph, const Catalog& catalog, const std::string& name,
                  const Function& function) {
  Node& node = graph.node_of(function.effects);
  if (function.volatility == 'v') node.effects.unshareable = node.effects.needs_primary = true;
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
  written.mentions = nullptr;
  graph.add_table(on_write, written);
}

void add_relation_code(Graph& graph, const Relation& relation) {
  const TableCode& code = relation.code;
  for (const Policy& policy : code.policies) {
    Node& node = graph.node_of(policy.judgement.effects);
    graph.add_usage(node, scan_sql(policy.sql));
    node.users.push_back(&graph.node_of(relation.on_read));
  }
  Node& on_write = graph.node_of(relation.on_write);
  for (const Judgement& write : code.writes) {
    Node& node = graph.node_of(write.effects);
    node.users.push_back(&on_write);
    if (!relation.view_sql.empty()) on_write.users.push_back(&node);
  }
  for (const std::string& sql : relation.write_code) {
    const Usage usage = scan_sql(sql);
    const bool at_home = std::ranges::count(code.at_home, sql) > 0;
    for (std::size_t i = 0; i < kWrites.size(); ++i) {
      if (!code.runs(sql, kWrites[i])) continue;
      Node& node = graph.node_of(code.writes[i].effects);
      graph.add_usage(at_home ? graph.add_errand(node) : node, usage);
    }
  }
  if (!relation.view_sql.empty()) add_view_query(graph, relation);
}

}  // namespace

void Effects::add(const Effects& other) {
  for (const auto flag :
       {&Effects::unshareable,      &Effects::writes,           &Effects::uses_sharded,
        &Effects::writes_reference, &Effects::sends_errands,    &Effects::notifies,
        &Effects::calls_routed,     &Effects::fires_once,       &Effects::changes_schema,
        &Effects::dynamic_sql,      &Effects::needs_home,       &Effects::draws,
        &Effects::borrows_ids,      &Effects::holds_state,      &Effects::reads_sequence_state,
        &Effects::recalls_ids,      &Effects::changes_settings, &Effects::unnamed_settings,
        &Effects::uses_geo,         &Effects::needs_primary}) {
    this->*flag |= other.*flag;
  }
  for (const std::string& name : other.settings) add_setting(name);
  if (home_hint.empty()) home_hint = other.home_hint;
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

// A replica's sequences run ahead, and system views show the server that is asked.
bool differs_on_replicas(const Relation& relation) {
  return relation.kind == RelationKind::sequence || relation.kind == RelationKind::foreign_table ||
         relation.schema.starts_with("pg_") || relation.schema == "information_schema" ||
         relation.schema == "shoal";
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
      relation.on_read = graph.node_of(relation.on_read).effects;
      relation.on_write = graph.node_of(relation.on_write).effects;
      for (Judgement& write : relation.code.writes) write = {graph.node_of(write.effects).effects};
      for (Policy& policy : relation.code.policies)
        policy.judgement = {graph.node_of(policy.judgement.effects).effects};
    }
  }
  derive_locality(catalog);
}

}  // namespace shoal::catalog
