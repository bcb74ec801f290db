#include "planner/hidden_sizes.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "planner/refusal.h"

namespace shoal::planner {
namespace {

// Follows names by their words alone, and so errs towards true.
class SizeFinder {
 public:
  explicit SizeFinder(const Names& names) : names_(names) {}

  void check(const std::string& what, bool found) const {
    if (!found || !names_.has_several_shards() || !has_sharded_tables(names_.catalog())) return;
    throw unsupported("cannot measure whole tables from inside " + what,
                      "Call the size function in the statement itself.");
  }

  bool in_view(const catalog::Relation* view) {
    return view != nullptr && view->kind == catalog::RelationKind::view &&
           view->schema != "shoal" && in_code(view->view_sql);
  }

  bool in_function(std::string_view name) {
    const catalog::Function* function = names_.catalog().find_function(name);
    return function != nullptr && std::ranges::any_of(function->bodies, [this](const auto& body) {
             return in_code(body);
           });
  }

  bool in_code(const std::string& code) {
    if (!seen_.insert(&code).second) return false;
    const sql::DepthGuard guard(depth_);
    sql::Lexer lexer(code);
    std::string schema;
    for (sql::Token token = lexer.next(), next; token.kind != sql::TokenKind::end; token = next) {
      next = lexer.next();
      const bool is_quoted = token.kind == sql::TokenKind::quoted_name;
      if (!is_quoted && token.kind != sql::TokenKind::word) continue;
      const std::string name = is_quoted ? std::string(token.text.substr(1, token.text.size() - 2))
                                         : lowercase(token.text);
      if (next.is('(') ? std::ranges::count(kSizeFunctions, name) > 0 || in_function(name)
                       : in_view(find(schema, name))) {
        return true;
      }
      schema = next.is('.') ? name : "";
    }
    return false;
  }

 private:
  // Code is in the catalog's encoding, but is run on the session's path.
  const catalog::Relation* find(const std::string& schema, const std::string& name) const {
    if (!schema.empty()) return qualified_names_.find({schema, name}).relation;
    return types::is_plain_ascii(name) ? names_.find({"", name}).relation : nullptr;
  }

  const Names& names_;
  const Names qualified_names_ = names_.for_catalog_text();
  std::set<const std::string*> seen_;
  int depth_ = 0;
};

}  // namespace

void refuse_hidden_sizes(const std::vector<const sql::From*>& tables,
                         const std::vector<const sql::Expr*>& calls, const Names& names) {
  SizeFinder finder(names);
  for (const sql::From* from : tables) {
    finder.check("view " + quoted(from->table.name),
                 finder.in_view(names.find(from->table).relation));
  }
  for (const sql::Expr* call : calls) {
    finder.check("function " + call->text, finder.in_function(names.spelling(call->text)));
  }
}

void refuse_hidden_sizes(const sql::Do& block, const Names& names) {
  SizeFinder finder(names);
  finder.check("a DO block", finder.in_code(block.body));
}

}  // namespace shoal::planner
