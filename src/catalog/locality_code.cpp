#include <algorithm>

#include "catalog/effects_words.h"
#include "catalog/locality_prover.h"

namespace shoal::catalog::locality {
namespace {

bool combines_rows(const sql::Expr& expr, const Catalog& catalog) {
  const Function* function = expr.call ? catalog.find_function(expr.text) : nullptr;
  bool found = function != nullptr && (function->aggregate || function->window);
  sql::for_each_operand(expr,
                        [&](const sql::Expr& part) { found |= combines_rows(part, catalog); });
  return found;
}

// True if each of its rows comes from one row of its FROM.
bool keeps_rows_apart(const sql::Query& query, const Catalog& catalog) {
  bool apart = query.verb == sql::Verb::select && query.with.empty() && query.limits.empty() &&
               !query.distinct && query.group_by.empty() && !query.having;
  sql::for_each_own_clause(
      query, [&](const sql::Expr& expr, sql::Clause) { apart &= !combines_rows(expr, catalog); });
  return apart;
}

const sql::From* first_table(const sql::From& from) {
  if (from.kind != sql::From::Kind::join) return &from;
  const bool keeps_left = from.join == sql::JoinKind::inner || from.join == sql::JoinKind::left;
  return keeps_left ? first_table(from.sides[0]) : nullptr;
}

}  // namespace

const Body& Prover::body_of(const Routine& routine) {
  const auto [found, added] = bodies_.try_emplace(&routine);
  if (added) found->second = read_body(routine, catalog_);
  return found->second;
}

Marks* Prover::variable(std::string name) {
  // An alias may stand for $1, and that for the parameter's name.
  for (int step = 0; step < 2 && frame_.aliases.contains(name); ++step) name = frame_.aliases[name];
  const auto found = frame_.variables.find(name);
  return found == frame_.variables.end() ? nullptr : &found->second;
}

// A variable keeps only the marks that all its assignments have, in whatever order they run.
void Prover::assign(const Step::Target& target, const Marks& value) {
  Marks* held = variable(target.variable);
  if (held == nullptr && !target.field.empty())
    return assign({target.field}, value);  // By a label.
  if (held == nullptr) held = &(frame_.variables[target.variable] = {.null = true});
  const Marks before = *held;
  if (target.field.empty()) {
    held->meet(value);
  } else {
    Marks field = held->null ? Marks{} : held->field(target.field);
    field.meet(value);
    held->set_field(target.field, field);
  }
  frame_.changed |= *held != before;
}

void Prover::run(const Step& step) {
  if (step.executed) {
    query(*step.executed, {});
    std::vector<Marks> parameters;
    parameters.reserve(step.parameters.size());
    for (const sql::Expr* parameter : step.parameters) parameters.push_back(value(*parameter, {}));
    frame_.executed_with = std::move(parameters);
  }
  Columns rows{.partial = true};
  if (step.query) {
    const Verdict verdict = apart([&] { rows = query(*step.query, {}); });
    if (looks_at_shards(step.effects) || driver_ != nullptr) verdict_.add(verdict);
  } else if (looks_at_shards(step.effects)) {
    stray(step.effects.dynamic_sql ? "It builds SQL at run time."
                                   : "It runs a statement that cannot be followed: " + step.text);
  }
  frame_.executed_with.reset();

  if (step.targets.size() != 1) {
    for (std::size_t i = 0; i < step.targets.size(); ++i)
      assign(step.targets[i], i < rows.values.size() ? once_stored(rows.values[i]) : Marks{});
    return;
  }
  // A variable of a row type takes columns by position, whatever their names.
  const bool has_names = frame_.body->records.contains(step.targets[0].variable) ||
                         (step.query && step.query->outputs.size() == 1 &&
                          step.query->outputs[0].value.kind == sql::ExprKind::star);
  Marks marks = has_names ? rows.whole() : Marks{};
  if (rows.values.size() == 1 && !rows.partial) marks.add(once_stored(rows.first()));
  assign(step.targets[0], marks);
}

Marks Prover::run(const Routine& routine, Frame frame) {
  const bool readable = routine.language != Routine::Language::other && !routine.code.empty();
  for (const std::string& code : std::span(routine.code).subspan(readable ? 1 : 0)) {
    if (looks_at_shards(effects_of_code(code, catalog_)))
      stray("It uses sharded tables or builds SQL outside a body in SQL or PL/pgSQL.");
  }
  if (!readable || exhausted()) return {};
  const Body& body = body_of(routine);
  frame.body = &body;
  frame.aliases.insert(body.aliases.begin(), body.aliases.end());
  std::swap(frame_, frame);
  ++depth_;
  Verdict verdict;
  do {
    frame_.changed = false;
    verdict = apart([&] {
      for (const Step& step : body.steps) run(step);
    });
  } while (frame_.changed);
  --depth_;
  std::swap(frame_, frame);
  verdict_.add(verdict);
  if (verdict.guarded && body.catches_refusals) {
    stray("It inserts rows that may belong on other shards, and would catch the error.");
  }
  const Marks& result = frame.variables[std::string(kReturned)];
  const bool has_outputs = std::ranges::any_of(routine.parameters, &Routine::Parameter::output);
  return has_outputs ? Marks{} : result;
}

// A call within itself is taken to be confined, which holds if the rest is.
Marks Prover::call(const Routine& routine, const std::vector<Marks>& arguments) {
  const auto [found, added] = calls_.try_emplace({&routine, arguments});
  Called& called = found->second;
  called.reentered |= !added && called.running;
  if (added) {
    Frame frame;
    std::size_t number = 0;
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      const Routine::Parameter& parameter = routine.parameters[i];
      if (!parameter.input && routine.language == Routine::Language::sql) continue;
      const std::string position = "$" + std::to_string(++number);
      if (!parameter.name.empty()) frame.aliases[position] = parameter.name;
      frame.variables[parameter.name.empty() ? position : parameter.name] =
          parameter.input ? arguments[i] : Marks{.null = true};
    }
    called.verdict = apart([&] {
      const Marks result = run(routine, std::move(frame));
      called.result = result.null ? Marks{} : result.field("");
    });
    if (called.reentered) {
      // Calls that ended meanwhile lack this one's verdict.
      std::erase_if(calls_, [](const auto& other) { return !other.second.running; });
    }
    called.running = false;
  }
  verdict_.add(called.verdict);
  return called.result;
}

Verdict Prover::judge_function(const Routine& routine) {
  work_ = 0;
  std::vector<Marks> arguments(routine.parameters.size());
  arguments[routine.key_parameter] = key_of(*routine.key_table);
  return apart([&] { call(routine, arguments); });
}

std::vector<const Routine*> Prover::routines_of(const Trigger& trigger) const {
  std::vector<const Routine*> found;
  if (const Function* function = catalog_.find_function(trigger.function)) {
    for (const Routine& routine : function->routines) {
      if (routine.schema == trigger.schema && routine.parameters.empty()) found.push_back(&routine);
    }
  }
  return found;
}

Verdict Prover::judge_trigger(const Trigger& trigger) {
  work_ = 0;
  const Marks row = families(*find(trigger.declared_on)).whole();
  return apart([&] {
    if (routines_of(trigger).empty()) call_blindly(trigger.function);
    for (const Routine* routine : routines_of(trigger)) {
      if (routine->uses_sharded)
        run(*routine, {.variables = {{"new", row}, {"old", row}}, .trigger = &trigger});
    }
  });
}

// True if a row trigger may return an updated row with a key that is not known to be this shard's.
bool Prover::triggers_change_key(const Relation& table) {
  const auto [known, added] = triggers_change_key_.try_emplace(&table, false);
  if (!added) return known->second;
  // Calls that are judged meanwhile do not know the answer.
  auto calls = std::exchange(calls_, {});
  const sql::From* driver = std::exchange(driver_, nullptr);
  const Marks row = families(table).whole();
  const auto changes_key = [&](const Trigger& trigger) {
    if (!trigger.for_each_row || (trigger.events & kUpdate) == 0) return false;
    return std::ranges::any_of(routines_of(trigger), [&](const Routine* routine) {
      if (routine->language != Routine::Language::plpgsql) return false;
      Marks result;
      apart([&] {
        result =
            run(*routine, {.variables = {{"new", row}, {"old", row}, {std::string(kReturned), row}},
                           .trigger = &trigger});
      });
      return std::ranges::any_of(table.key, [&](std::size_t column) {
        return !result.field(table.columns[column].name)
                    .shares_family(key_of(table, *table.key_place(column)));
      });
    });
  };
  known->second = std::ranges::any_of(table.code.triggers, changes_key);
  driver_ = driver;
  calls_ = std::move(calls);
  return known->second;
}

Verdict Prover::judge_expression(const Relation& table, const std::string& sql, bool is_condition) {
  work_ = 0;
  if (!looks_at_shards(effects_of_code("SELECT " + sql, catalog_))) return {};
  const auto parsed = parse_code((is_condition ? "SELECT WHERE " : "SELECT ") + sql);
  if (!parsed) return {"This cannot be followed: " + sql};
  return apart([&] { query(*parsed, {.items = {{table.name, nullptr, families(table)}}}); });
}

bool Prover::works_row_by_row(const Trigger& trigger) {
  work_ = 0;
  const std::vector<const Routine*> routines = routines_of(trigger);
  if (routines.size() != 1 || routines[0]->language != Routine::Language::plpgsql) return false;
  frame_ = {.body = &body_of(*routines[0]), .trigger = &trigger};
  const bool works = std::ranges::all_of(
      frame_.body->steps, [this](const Step& step) { return works_row_by_row(step); });
  frame_ = {};
  driver_ = nullptr;
  return works;
}

// Either it does nothing, or one table drives it, and all other rows go with that table's.
bool Prover::works_row_by_row(const Step& step) {
  if (!step.query) return false;
  if (Phrase(split_words(step.text)).contains("found")) return false;  // Each shard has its own.
  const sql::Query& source = step.query->verb == sql::Verb::insert && !step.query->inputs.empty()
                                 ? step.query->inputs[0]
                                 : *step.query;
  const sql::From none;
  driver_ = &none;
  if (source.verb == sql::Verb::update || source.verb == sql::Verb::remove) {
    if (source.with.empty() && step.targets.empty()) driver_ = &*source.target;
  } else if (!source.from.empty() && step.targets.empty() && keeps_rows_apart(source, catalog_)) {
    const sql::From* first = first_table(source.from[0]);
    const auto& changed = frame_.trigger->transition_tables;
    if (first != nullptr && std::ranges::count(changed, first->table.name) > 0) driver_ = first;
  }
  if (driver_ == &none && step.effects.writes) return false;
  return apart([&] { run(step); }).stray.empty();
}

}  // namespace shoal::catalog::locality
