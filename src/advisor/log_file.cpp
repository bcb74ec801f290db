// The formats in which statements are saved. A file is read once, a line at a time, so it may be a
// pipe, and larger than memory.

#include <algorithm>
#include <deque>
#include <nlohmann/json.hpp>

#include "advisor/workload.h"
#include "base/error.h"
#include "base/text.h"
#include "sql/lexer.h"

namespace shoal::advisor {
namespace {

constexpr std::size_t kLongestEntry = 16 << 20;
constexpr std::size_t kLinesToTellFormat = 500;
constexpr std::string_view kLogLevel = "LOG:  ";

void check_length(std::size_t size) {
  if (size <= kLongestEntry) return;
  throw Error("54000", "the log has a line or a statement of more than 16 MB")
      .hint("Take it out, or look for a quote that is not closed.");
}

// Without a byte order mark or a carriage return.
class Lines {
 public:
  explicit Lines(std::istream& input) : input_(input), buffer_(kLongestEntry + 2) {
    for (std::string line; ahead_.size() < kLinesToTellFormat && read(line);)
      ahead_.push_back(line);
  }

  const std::deque<std::string>& first() const { return ahead_; }

  // Of the line that `next` gave last.
  std::size_t number() const { return number_; }

  bool next(std::string& line) {
    ++number_;
    if (ahead_.empty()) return read(line);
    line = std::move(ahead_.front());
    ahead_.pop_front();
    return true;
  }

 private:
  bool read(std::string& line) {
    input_.getline(buffer_.data(), std::ssize(buffer_));
    if (input_.bad()) throw Error("58030", "could not read the log").hint("Name a file.");
    if (input_.gcount() == 0) return false;
    line.assign(buffer_.data(),
                static_cast<std::size_t>(input_.gcount()) - (input_.good() ? 1 : 0));
    if (line.find('\0') != std::string::npos) {
      throw Error("22021", "the log is not plain text")
          .hint("Unpack it if it is compressed, and save it as UTF-8 if it is UTF-16.");
    }
    check_length(line.size());
    if (line.starts_with("\xEF\xBB\xBF")) line.erase(0, 3);
    while (line.ends_with('\r')) line.pop_back();
    if (!has_read_ && line.find('\r') != std::string::npos) {
      throw Error("22000", "the log's lines end in a carriage return alone")
          .hint("Save it with LF or CRLF.");
    }
    has_read_ = true;
    return true;
  }

  std::istream& input_;
  std::vector<char> buffer_;
  std::deque<std::string> ahead_;
  bool has_read_ = false;
  std::size_t number_ = 0;
};

// The statement that a message reports as run, if any. Parsing and binding one do not count.
std::optional<std::string_view> statement_in(std::string_view message) {
  const auto skip_past = [&](std::string_view mark) {
    const std::size_t at = message.find(mark);
    message.remove_prefix(at == std::string_view::npos ? message.size() : at + mark.size());
  };
  if (message.starts_with("00000: ")) skip_past(": ");
  if (message.starts_with("duration: ")) skip_past(" ms  ");
  if (!message.starts_with("statement:") &&
      (!message.starts_with("execute ") || message.starts_with("execute fetch from "))) {
    return std::nullopt;
  }
  skip_past(":");
  return message;
}

void add_message(std::string_view message, Workload& workload) {
  if (const auto statement = statement_in(message)) workload.add(*statement);
}

// Where the text begins in a line that continues a message. The server starts such a line with a
// tab. An editor may have made spaces of that, and a collector may have put a prefix before it.
std::optional<std::size_t> continuation_in(std::string_view line) {
  if (line.starts_with('\t') || line.empty()) return 0;
  for (std::size_t at = line.find(":  ", 1); at != std::string_view::npos;
       at = line.find(":  ", at + 1)) {
    if (std::isupper(static_cast<unsigned char>(line[at - 1]))) return std::nullopt;
  }
  if (line.starts_with(' ')) return 0;
  for (const std::string_view tab : {"\t", "#011"}) {
    if (const auto at = line.find(tab); at != std::string_view::npos) return at + tab.size();
  }
  return std::nullopt;
}

void read_stderr(Lines& lines, Workload& workload) {
  std::string message;
  for (std::string line; lines.next(line);) {
    if (const auto start = continuation_in(line)) {
      if (!message.empty()) check_length(message.append("\n").append(line, *start).size());
      continue;
    }
    add_message(message, workload);
    // Two spaces follow only the level, so an error that quotes a log is not taken for one.
    const std::size_t level = line.find(kLogLevel);
    const bool is_log = level != std::string::npos && line.find(":  ") == level + 3;
    message = is_log ? line.substr(level + kLogLevel.size()) : "";
  }
  add_message(message, workload);
}

bool starts_with_date(std::string_view line) {
  return line.size() > 20 && std::isdigit(static_cast<unsigned char>(line[0])) && line[4] == '-' &&
         line[7] == '-' && line[13] == ':';
}

bool starts_csv_record(std::string_view line) {
  const std::size_t comma = line.find(',');
  return starts_with_date(line) && comma < 32 && std::ranges::count(line, ',') >= 13;
}

void read_csv(Lines& lines, Workload& workload) {
  constexpr std::size_t kLevel = 11, kMessage = 13;
  std::vector<std::string> fields;
  bool is_quoted = false;
  for (std::string line; lines.next(line);) {
    if (!is_quoted && !starts_csv_record(line)) {
      if (!line.empty()) workload.skip_line(lines.number());
      continue;
    }
    if (!is_quoted) fields = {""};
    for (std::size_t at = 0; at < line.size(); ++at) {
      if (line[at] == '"' && is_quoted && line[at + 1] == '"') {
        fields.back() += line[at++];
      } else if (line[at] == '"') {
        is_quoted = !is_quoted;
      } else if (line[at] == ',' && !is_quoted) {
        fields.emplace_back();
      } else {
        fields.back() += line[at];
      }
    }
    if (is_quoted) {
      check_length(fields.back().append("\n").size());
    } else if (fields.size() > kMessage && fields[kLevel] == "LOG") {
      add_message(fields[kMessage], workload);
    }
  }
}

void read_json(Lines& lines, Workload& workload) {
  for (std::string line; lines.next(line);) {
    const auto entry = nlohmann::json::parse(line, nullptr, false);
    if (entry.contains("message") && entry["message"].is_string()) {
      add_message(entry["message"].get_ref<const std::string&>(), workload);
    } else if (!line.empty()) {
      workload.skip_line(lines.number());
    }
  }
}

// Past the last semicolon, and whether the text ends inside a string or a comment.
std::pair<std::size_t, bool> find_statements_end(std::string_view text) {
  std::size_t end = 0;
  sql::Lexer lexer(text);
  for (sql::Token token = lexer.next(); token.kind != sql::TokenKind::end; token = lexer.next()) {
    if (token.kind == sql::TokenKind::unterminated) return {end, true};
    if (token.is(';')) end = token.end();
  }
  return {end, false};
}

void read_sql(Lines& lines, Workload& workload) {
  std::string text;
  std::size_t next_try = 0;
  // Says whether the next line begins outside any string.
  const auto flush = [&] {
    const auto [end, is_open] = find_statements_end(text);
    workload.add(std::string_view(text).substr(0, end));
    check_length(text.erase(0, end).size());
    next_try = 2 * text.size() + 4096;
    return !is_open;
  };
  for (std::string line; lines.next(line);) {
    // Of psql's commands, \g and its kin end a statement.
    if (line.starts_with('\\')) line = line.starts_with("\\g") ? ";" : "";
    text.append(line).push_back('\n');
    if (lowercase(line).ends_with("from stdin;") && flush()) {
      while (lines.next(line) && line != "\\.") continue;
    }
    if (text.size() > next_try) flush();
  }
  workload.add(text);
}

struct LogFormat {
  std::string name;
  void (*read)(Lines&, Workload&);
};

// A log may begin in the middle of an entry, so any of its first lines can tell.
LogFormat tell_format(const Lines& lines) {
  for (const std::string& line : lines.first()) {
    if (line.starts_with("{\"") && line.find("\"error_severity\":") != std::string::npos)
      return {"jsonlog", read_json};
    if (starts_csv_record(line) && line.find(",LOG,") < line.find(":  "))
      return {"csvlog", read_csv};
    if (line.find(kLogLevel) < std::min(line.find('\''), line.find("--")))
      return {"stderr", read_stderr};
  }
  return {"sql", read_sql};
}

}  // namespace

std::string read_log(std::istream& input, Workload& workload) {
  Lines lines(input);
  const LogFormat format = tell_format(lines);
  format.read(lines, workload);
  return format.name;
}

}  // namespace shoal::advisor
