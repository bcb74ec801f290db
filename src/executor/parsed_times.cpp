#include "executor/parsed_times.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/oids.h"
#include "base/text.h"
#include "executor/large_text.h"
#include "planner/rewriter.h"

namespace shoal::executor {
namespace {

constexpr const char* kTimeSettings[] = {"timezone", "datestyle", "timezone_abbreviations"};
constexpr Oid kTimetz = 1266;
constexpr std::pair<std::string_view, Oid> kTimeTypeNames[] = {{"timestamptz", oid::kTimestamptz},
                                                               {"timestamp", oid::kTimestamp},
                                                               {"date", oid::kDate},
                                                               {"timetz", kTimetz}};
// The arrays of those, and their ranges and multiranges with their arrays.
constexpr Oid kTypesOfTimes[] = {1185, 1115, 1182, 1270, 3908, 3909, 3910, 3911,
                                 3912, 3913, 4533, 4534, 4535, 6152, 6153, 6155};

struct TimeLiteral {
  sql::Span span;
  std::string value;
  Oid type = 0;  // 0 until known.

  bool holds_times() const {
    return std::ranges::count(kTimeTypeNames, type, [](auto& pair) { return pair.second; }) +
               std::ranges::count(kTypesOfTimes, type) !=
           0;
  }
};

// Finds the quoted literals that have the digits of a date or a time.
class TimeLiteralFinder : planner::Rewriter {
 public:
  explicit TimeLiteralFinder(const planner::Request& request) : Rewriter(request) {}

  std::vector<TimeLiteral> find() && {
    const auto statement = planner::parse_query(request_);
    const auto* query = statement ? std::get_if<sql::Query>(&statement->body) : nullptr;
    if (query != nullptr) walk(*query);
    std::ranges::sort(found_, {}, [](const TimeLiteral& literal) { return literal.span.begin; });
    return std::move(found_);
  }

 private:
  void on_query(const sql::Query&) override {}

  void on_expression(const sql::Expr& expr) override {
    if (expr.kind != sql::ExprKind::cast) return add_literal(expr, 0);
    for (const auto& [name, type] : kTimeTypeNames) {
      if (expr.text == name && expr.may_be_builtin() && !expr.to_array)
        add_literal(expr.args[0], type);
    }
  }

  void add_literal(const sql::Expr& expr, Oid type) {
    const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
    if (expr.kind != sql::ExprKind::string || expr.location < 0 ||
        std::ranges::count_if(expr.text, is_digit) < 3) {
      return;
    }
    const sql::Token token = lexer(static_cast<std::size_t>(expr.location)).next();
    const bool is_quoted =
        token.kind == sql::TokenKind::string || token.kind == sql::TokenKind::special_string;
    if (is_quoted && seen_.insert(token.begin).second)
      found_.push_back({{token.begin, token.end()}, expr.text, type});
  }

  std::vector<TimeLiteral> found_;
  std::set<std::size_t> seen_;
};

using TimeLiterals = std::span<TimeLiteral* const>;

std::string with_literals_replaced(std::string_view text, TimeLiterals literals,
                                   const std::function<std::string(std::size_t)>& replacement) {
  sql::Splice splice(text);
  std::size_t copied = 0;
  for (std::size_t i = 0; i < literals.size(); ++i) {
    splice.copy({std::exchange(copied, literals[i]->span.end), literals[i]->span.begin});
    splice.add(" " + replacement(i) + " ");
  }
  return splice.copy_from(copied).take_text();
}

// Asks the home shard, and leaves the client's transaction as it was.
class TimeReader {
 public:
  TimeReader(transaction::Participant& home, std::string_view text, std::span<const Oid> types)
      : home_(home), connection_(*home.connection), text_(text), types_(types) {}

  // A parameter gets the type that a literal would, but cannot stand everywhere.
  Task<> find_types(TimeLiterals literals) {
    if (literals.empty()) co_return;
    if (types_.size() + literals.size() <= kMaxParameters) {
      begin();
      auto failure = co_await failure_of(describe_as_parameters(literals));
      if (failure && !failure->sqlstate().starts_with("42") && failure->sqlstate() != "0A000")
        throw std::move(*failure);
      co_await undo();
      if (!failure) co_return;
    }
    if (literals.size() == 1) co_return;
    co_await find_types(literals.first(literals.size() / 2));
    co_await find_types(literals.subspan(literals.size() / 2));
  }

  // The ISO style prints offsets, and fields in an order that leaves no doubt.
  Task<Rows> spell(TimeLiterals literals, const backend::Profile& when_parsed) {
    backend::Settings settings;
    for (const char* name : kTimeSettings) {
      if (!when_parsed.get(name).empty()) settings[name] = when_parsed.get(name);
    }
    begin();
    connection_.send_quietly(backend::set_config_sql(settings, true));
    connection_.send_quietly(backend::set_config_sql({{"datestyle", "ISO"}}, true));
    for (const TimeLiteral* literal : literals)
      connection_.queue_call({"SELECT $1", {&literal->type, 1}}, {literal->value});
    connection_.sync();
    Rows spellings = co_await connection_.own_rows();
    co_await undo();
    co_return spellings;
  }

 private:
  void begin() {
    if (home_.begun) connection_.send_quietly("SAVEPOINT shoal_times");
  }

  Task<> undo() {
    co_await connection_.settle(std::chrono::seconds(1));
    if (home_.begun)
      co_await transaction::run_on({&home_}, "ROLLBACK TO shoal_times; RELEASE shoal_times");
  }

  Task<> describe_as_parameters(TimeLiterals literals) {
    const auto parameter = [&](std::size_t i) { return fmt::format("${}", types_.size() + i + 1); };
    connection_.send_parse({with_literals_replaced(text_, literals, parameter), types_});
    connection_.send_describe_statement(0);
    connection_.sync();
    while (connection_.busy()) {
      const auto message = co_await connection_.next();
      if (message.type() != wire::from_server::kParameterDescription) continue;
      wire::Reader reader(message.body());
      const std::vector<Oid> found = wire::read_types(reader);
      for (std::size_t i = 0; i < literals.size(); ++i)
        literals[i]->type = found.at(types_.size() + i);
    }
  }

  transaction::Participant& home_;
  backend::Connection& connection_;
  std::string_view text_;
  std::span<const Oid> types_;
};

}  // namespace

bool reads_times_alike(const backend::Profile& one, const backend::Profile& other) {
  return std::ranges::all_of(kTimeSettings,
                             [&](const char* name) { return one.get(name) == other.get(name); });
}

Task<std::string> pin_parsed_times(transaction::Transaction& transaction, const Planned& planned,
                                   std::span<const Oid> types, const planner::Context& planning,
                                   const backend::Profile& when_parsed) {
  auto& participants = transaction.participants();
  std::vector<TimeLiteral> literals;
  co_await offload_parsing(participants.cluster().loop(), planned.sql, [&] {
    const planner::Request request(planned.sql, planning);
    literals = TimeLiteralFinder(request).find();
  });
  if (literals.empty()) co_return planned.sql;

  if (transaction.needs_cut()) co_await transaction.take_cut();
  const bool borrowed_for_this = transaction.untouched();
  TimeReader reader(*co_await participants.join(kHomeShard), planned.sql, types);
  const auto those = [&](auto is_wanted) {
    std::vector<TimeLiteral*> wanted;
    for (TimeLiteral& literal : literals) {
      if (is_wanted(literal)) wanted.push_back(&literal);
    }
    return wanted;
  };
  co_await reader.find_types(those([](auto& literal) { return literal.type == 0; }));
  const auto times = those([](auto& literal) { return literal.holds_times(); });
  const Rows spellings = co_await reader.spell(times, when_parsed);
  if (borrowed_for_this) participants.release();
  co_return with_literals_replaced(planned.sql, times, [&](std::size_t i) {
    return quote_literal(spellings.at(i).at(0).value());
  });
}

}  // namespace shoal::executor
