#include "planner/copy_ids.h"

#include <fmt/core.h>

#include "base/text.h"
#include "planner/id_text.h"

namespace shoal::planner {

CopyIds::CopyIds(const sql::Copy& copy, const Request& request, std::vector<Column> columns)
    : text_(request.text_of({0, request.end()})),
      columns_(std::move(columns)),
      given_columns_(copy.columns.size()) {
  sql::Lexer lexer = request.lexer(static_cast<std::size_t>(copy.table->location));
  for (auto token = lexer.next(); token.kind != sql::TokenKind::end && !where_;
       token = lexer.next()) {
    if (token.is("where")) where_ = token.end();
    if (!token.is('(')) continue;
    if (list_ == 0) list_ = token.end();
    sql::read_list(lexer);
  }
}

// A volatile condition makes the server store each row before it reads the next.
Piece CopyIds::statement(std::span<const std::optional<std::int64_t>> floors) const {
  sql::Splice splice(text_);
  splice.copy({0, list_});
  std::string declarations;
  for (std::size_t i = 0; i < columns_.size(); ++i) {
    const std::string name = quote_name(columns_[i].name);
    splice.add(name + ", ");
    if (!floors[i]) continue;
    const std::string id =
        fmt::format("CASE WHEN {0} > {1} THEN {0}::pg_catalog.text ELSE '' END", name, *floors[i]);
    declarations += " " + declare_fresh(columns_[i].source, id) + " IS NOT NULL AND";
  }
  if (declarations.empty()) {
    splice.copy_from(list_);
  } else if (where_) {
    splice.copy({list_, *where_}).add(declarations + " (").copy_from(*where_).add(")");
  } else {
    splice.copy_from(list_).add(" WHERE" + declarations + " true");
  }
  return {.sql = splice.take_text(), .origins = splice.take_origins()};
}

}  // namespace shoal::planner
