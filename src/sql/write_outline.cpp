#include "sql/write_outline.h"

namespace shoal::sql {
namespace {

class WriteReader {
 public:
  WriteReader(const Query& write, const Tokens& tokens) : write_(write), tokens_(tokens) {}

  WriteOutline read() {
    result_.target = range_of_table(*write_.target, tokens_);
    result_.whole.begin = result_.target.begin - (write_.verb == Verb::update ? 1 : 2);
    std::size_t& end = result_.whole.end = result_.target.end;
    while (end < tokens_.size() && !tokens_[end].is(')') && !tokens_[end].is(';'))
      end = tokens_.after(end);
    const std::size_t returning = find({result_.target.end, end}, "returning");
    result_.returning = after_keyword(returning, end);
    result_.tail = {returning, end};
    if (write_.verb == Verb::insert) {
      read_insert();
    } else if (write_.verb == Verb::merge) {
      read_merge();
    } else {
      read_change();
    }
    return std::move(result_);
  }

 private:
  // The end of `range` if it has no such keyword.
  std::size_t find(Range range, std::string_view keyword) const {
    std::size_t at = range.begin;
    while (at < range.end && (!tokens_.is_keyword(at, keyword) || tokens_[at - 1].is("distinct")))
      at = tokens_.after(at);
    return at;
  }

  static Range after_keyword(std::size_t keyword, std::size_t end) {
    return {std::min(keyword + 1, end), end};
  }

  void read_change() {
    const std::size_t where = find({result_.target.end, result_.tail.begin}, "where");
    result_.where = after_keyword(where, result_.tail.begin);
    result_.before_where = {result_.whole.begin, where};
    result_.from = after_keyword(
        find({result_.target.end, where}, write_.verb == Verb::update ? "from" : "using"), where);
  }

  void read_insert() {
    std::size_t at = result_.target.end;
    if (!write_.columns.empty()) {
      result_.columns = tokens_.inside(at);
      at = tokens_.after(at);
    }
    if (write_.overriding != Overriding::none) at += 3;
    for (std::size_t on = at; !write_.branches.empty() && on < result_.tail.begin;
         on = tokens_.after(on)) {
      if (tokens_.is_keyword(on, "on") && tokens_[on + 1].is("conflict") &&
          !tokens_[on + 2].is('.'))
        result_.tail.begin = on;
    }
    result_.source = {at, result_.tail.begin};
    if (write_.inputs.empty() || !write_.inputs[0].is_bare_values()) return;
    Range values = result_.source;
    while (tokens_[values.begin].is('(')) values = tokens_.inside(values.begin);
    for (const Range row : tokens_.split_list({values.begin + 1, values.end})) {
      result_.rows.push_back(tokens_.split_list(tokens_.inside(row.begin)));
    }
  }

  void read_merge() {
    const std::size_t end = result_.tail.begin;
    const std::size_t first_when = find({result_.target.end, end}, "when");
    std::size_t on = result_.target.end;
    for (std::size_t next = on; (next = find({next + 1, first_when}, "on")) < first_when;)
      on = next;
    result_.from = {result_.target.end + 1, on};
    result_.where = {on + 1, first_when};
    result_.tail.begin = first_when;
    for (std::size_t when = first_when; when < end;) {
      const Range branch{when, find({when + 1, end}, "when")};
      when = branch.end;
      if (!tokens_[branch.begin + 1].is("not")) continue;
      const std::size_t then = find(branch, "then");
      UnmatchedOutline& unmatched = result_.unmatched.emplace_back();
      unmatched.condition = after_keyword(find({branch.begin, then}, "and"), then);
      if (const std::size_t values = find({then, branch.end}, "values"); values + 1 < branch.end) {
        unmatched.values = tokens_.split_list(tokens_.inside(values + 1));
      }
    }
  }

  const Query& write_;
  const Tokens& tokens_;
  WriteOutline result_;
};

}  // namespace

WriteOutline outline_of_write(const Query& write, const Tokens& tokens) {
  return WriteReader(write, tokens).read();
}

}  // namespace shoal::sql
