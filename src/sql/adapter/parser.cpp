#include <algorithm>
#include <memory>

#include "sql/size_limits.h"
// Last, with its macros.
#include "sql/adapter/raw.h"

// The library keeps these settings by thread.
extern "C" {
extern __thread bool standard_conforming_strings;
extern __thread bool escape_string_warning;
}

namespace shoal::sql {
namespace {

Error too_deep() {
  return Error("54001", "statement is nested more than " + std::to_string(kMaxDepth) + " deep")
      .hint("Use lists, such as IN or VALUES, in place of long chains of operators.");
}

int encoding_id(std::string_view name) {
  for (int id = 0; id < _PG_LAST_ENCODING_; ++id) {
    if (name == pg_enc2name_tbl[id].name) return id;
  }
  return PG_SQL_ASCII;
}

// The library counts characters as if every text were UTF-8.
std::size_t error_position(const std::string& text, int reported, std::string_view encoding) {
  std::size_t offset = 0;
  for (int i = 1; i < reported && offset < text.size(); ++i) {
    offset += pg_encoding_mblen(PG_UTF8, &text[offset]);
  }
  const int id = encoding_id(encoding);
  std::size_t position = 1;
  for (std::size_t at = 0; at < std::min(offset, text.size()); ++position) {
    at += pg_encoding_mblen(id, &text[at]);
  }
  return position;
}

PgQueryInternalParsetreeAndError raw_parse(const std::string& text, bool standard_strings) {
#if PG_VERSION_NUM >= 160000
  const int strings = standard_strings ? 0 : PG_QUERY_DISABLE_STANDARD_CONFORMING_STRINGS;
  return pg_query_raw_parse(text.c_str(), strings | PG_QUERY_DISABLE_ESCAPE_STRING_WARNING);
#else
  standard_conforming_strings = standard_strings;
  escape_string_warning = false;
  return pg_query_raw_parse(text.c_str());
#endif
}

// Owns the raw tree of a query string.
class RawTree {
 public:
  RawTree(std::string_view text, const Dialect& dialect)
      : memory_(pg_query_enter_memory_context(), pg_query_exit_memory_context) {
    const std::string masked = mask_embedded_ascii(text, dialect.encoding);
    require_parsable_size(masked, dialect.standard_strings);
    const auto result = raw_parse(masked, dialect.standard_strings);
    free(result.stderr_buffer);
    list_ = result.tree;
    if (result.error == nullptr) return;

    const std::unique_ptr<PgQueryError, void (*)(PgQueryError*)> raw(result.error,
                                                                     pg_query_free_error);
    if (std::string_view(raw->message).starts_with("memory exhausted")) throw too_deep();
    Error error("42601", raw->message);
    if (raw->cursorpos > 0) {
      error.set('P', std::to_string(error_position(masked, raw->cursorpos, dialect.encoding)));
    }
    throw std::move(error);
  }

  std::vector<const RawStmt*> statements() const { return adapter::items<RawStmt>(list_); }

 private:
  std::unique_ptr<MemoryContextData, void (*)(MemoryContext)> memory_;
  const List* list_ = nullptr;
};

}  // namespace

DepthGuard::DepthGuard(int& depth) : depth_(depth) {
  if (depth_ >= kMaxDepth) throw too_deep();
  ++depth_;
}

std::string mask_embedded_ascii(std::string_view text, std::string_view encoding) {
  std::string masked(text);
  const int id = encoding_id(encoding);
  if (PG_VALID_BE_ENCODING(id)) return masked;
  for (std::size_t at = 0; at < masked.size();) {
    const std::size_t end = std::min(at + pg_encoding_mblen(id, &masked[at]), masked.size());
    // Digits stay: they tell GB18030's lengths, and mean nothing after a non-ASCII byte.
    while (++at < end) {
      if (masked[at] > '9') masked[at] = static_cast<char>(masked[at] | 0x80);
    }
  }
  return masked;
}

std::vector<Span> find_statements(std::string_view text, const Dialect& dialect) {
  const RawTree tree(text, dialect);
  std::vector<Span> spans;
  for (const RawStmt* statement : tree.statements()) {
    const auto begin = static_cast<std::size_t>(statement->stmt_location);
    spans.push_back({begin, statement->stmt_len == 0 ? text.size() : begin + statement->stmt_len});
  }
  return spans;
}

std::optional<Statement> parse(std::string_view text, const Dialect& dialect) {
  const RawTree tree(text, dialect);
  const auto statements = tree.statements();
  if (statements.empty()) return std::nullopt;
  if (statements.size() > 1) {
    throw Error("42601", "cannot insert multiple commands into a prepared statement");
  }
  return adapter::convert_statement(statements[0]->stmt);
}

}  // namespace shoal::sql
