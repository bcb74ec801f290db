#include "base/text.h"
#include "planner/definition.h"

namespace shoal::planner {
namespace {

using sql::Token;
using sql::TokenKind;

// What a DO block does besides DDL, as far as its words show.
struct BlockWords {
  Footprint footprint;
  bool writes_rows = false;
  bool sets_password = false;

  void scan(std::string_view body, const Names& names, bool executed = false) {
    sql::Lexer lexer(body, names.dialect().standard_strings);
    Token before;
    Token previous;
    for (Token token = lexer.next(); token.kind != TokenKind::end; token = lexer.next()) {
      const bool quoted =
          token.kind == TokenKind::string || token.kind == TokenKind::special_string;
      if (before.is("shoal") && previous.is('.'))
        note_administration(lowercase(token.text), footprint);
      sets_password |= quoted && previous.is("password");
      writes_rows |=
          starts_write(before, previous, token) || calls_writer(before, previous, token, names);
      if (quoted && previous.is("execute") && !executed) {
        const std::size_t open = token.text.find(token.text.back(), token.text[0] == '$' ? 1 : 0);
        scan(token.text.substr(open + 1), names, true);
      }
      before = std::exchange(previous, token);
    }
  }

  // In DDL, these verbs follow ON, FOR, OR, GRANT, a comma and so on.
  static bool starts_write(const Token& before, const Token& verb, const Token& next) {
    if ((verb.is("insert") || verb.is("merge")) && next.is("into")) return true;
    const bool at_start = before.kind == TokenKind::end || before.is(';') || before.is('(') ||
                          before.is(')') || before.is("begin") || before.is("then") ||
                          before.is("else") || before.is("loop");
    return at_start && (verb.is("update") || verb.is("delete"));
  }

  static bool calls_writer(const Token& before, const Token& name, const Token& next,
                           const Names& names) {
    if (!next.is('(') || name.kind != TokenKind::word) return false;
    if (before.is("function") || before.is("procedure")) return false;
    const catalog::Function* function = names.catalog().find_function(lowercase(name.text));
    return function != nullptr && !function->bodies.empty() && function->effects.writes &&
           !function->effects.changes_schema;
  }
};

}  // namespace

Plan plan_do(const sql::Do& block, const Request& request) {
  const Names& names = request.names;
  const std::string body = names.catalog_text(block.body);
  catalog::Effects effects = catalog::effects_of_code(body, names.catalog());
  BlockWords words;
  words.scan(body, names);
  Footprint& footprint = words.footprint;
  const bool defines = std::exchange(effects.changes_schema, false);
  if (defines && (words.writes_rows || footprint.administers || effects.holds_state)) {
    footprint.refuse(
        unsupported("cannot run a DO block that both changes the schema and writes rows",
                    "Use one block for the DDL, and another for the rest."));
  }
  if (defines && catalog::reads_uneven_rows(body, names.catalog())) {
    footprint.refuse(
        unsupported("cannot run a DO block that both changes the schema and reads rows that only "
                    "some shards have",
                    "Run the query first, and then the DDL as a statement of its own."));
  }
  if (defines && words.sets_password) {
    footprint.refuse(unsupported("cannot set a password in a DO block",
                                 "Set it with ALTER ROLE, in a statement of its own."));
  }
  if (defines) effects.uses_sharded = effects.writes_reference = false;
  footprint.add_code("a DO block", effects, names);
  Plan plan = plan_of(footprint, request);
  plan.effects.unshareable = true;
  if (footprint.administers) {
    plan.action = Administer{footprint.adds_shard};
    return plan;
  }
  return defines ? broadcast({.needs_fresh_catalog = true}, std::move(plan))
                 : on_home(std::move(plan));
}

}  // namespace shoal::planner
