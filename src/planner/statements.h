#pragma once

#include <memory>
#include <string_view>

#include "planner/analysis.h"
#include "sql/lexer.h"

// The planners of each kind of statement. planner.cpp chooses among them.
namespace shoal::planner {

// The first opening parenthesis, or else the end of the text.
sql::Token find_opening(sql::Lexer lexer);

// One statement's text and the session that sent it.
class Request {
 public:
  Request(std::string_view statement, const Context& context)
      : text(statement),
        names(context),
        masked_(sql::mask_embedded_ascii(statement, context.client_encoding)) {}

  sql::Lexer lexer(std::size_t from = 0) const {
    return sql::Lexer(masked_, names.dialect().standard_strings, from);
  }
  std::string text_of(sql::Span span) const {
    return std::string(text.substr(span.begin, span.end - span.begin));
  }
  // Where the last token ends, not counting semicolons.
  std::size_t end() const;

  const std::string_view text;
  const Names names;

 private:
  std::string masked_;
};

// query.cpp
Plan plan_query(const sql::Query& query, const Request& request);
Plan plan_call(const sql::CallProcedure& call, const Request& request);
// A plan with the footprint's effects and no action yet. Throws what the footprint refuses.
Plan plan_of(const Footprint& footprint, const Request& request);
// Throws unless one shard could run all of it, given the right keys.
void require_sharded_or_home(const Footprint& footprint, const Request& request);
Reach reach_of(Analysis& analysis, const Request& request);

// explain.cpp
Plan plan_explain(const sql::Statement& statement, const Request& request);

// analyze_lookup.cpp
// `whole` is the query's analysis. Null if it is no look-up.
std::shared_ptr<const Lookup> plan_lookup(const sql::Query& query, const Analysis& whole,
                                          const Request& request);

// analyze_sharing.cpp
// `plan` is the query's, with its action. Null if it must have a transaction of its own.
std::shared_ptr<const SharedWrite> plan_shared_write(const sql::Query& query, const Plan& plan,
                                                     const Request& request);

// page.cpp
bool reads_page_by_index(const sql::Query& query, const Analysis& analysis, const Names& names);

// insert.cpp
// True if an INSERT ... VALUES cannot be split, as a row's own shard may lack what it reads.
bool needs_other_rows(const Analysis& insert);
Action plan_insert(const sql::Query& query, Analysis& analysis, const Request& request);

// cursor.cpp
Plan plan_declare(const sql::Declare& declare, const Request& request);
UseCursor plan_current_of(const std::string& cursor, const Request& request);

// copy.cpp
Plan plan_copy(const sql::Copy& copy, const Request& request);

// definition.cpp
Plan plan_definition(const sql::Definition& definition, const Request& request);

// create_as.cpp
Plan plan_create_as(const sql::CreateAs& create, const Request& request);
Plan plan_refresh(const sql::Definition& refresh, const Request& request);

// do_block.cpp
Plan plan_do(const sql::Do& block, const Request& request);

// session.cpp
Plan plan_set(const sql::SetVariable& set, const Request& request);
Plan plan_transaction(const sql::Transaction& transaction);
Plan plan_command(const sql::Command& command, const Request& request);

}  // namespace shoal::planner
