#include "gather/edits.h"

namespace shoal::gather {

void Edits::replace(sql::Range range, Template text) {
  if (range.empty() || covers(range.begin)) return;
  replacements_.erase(replacements_.lower_bound(range.begin), replacements_.lower_bound(range.end));
  replacements_.emplace(range.begin, Replacement{range.end, std::move(text)});
}

void Edits::surround(std::size_t token, std::string before, const Template& after) {
  Template& text = replacements_.at(token).text;
  text = Template(std::move(before)).append(text).append(after);
}

void Edits::merge(Edits other) {
  for (auto& [begin, change] : other.replacements_) {
    replace({begin, change.end}, std::move(change.text));
  }
  // A subquery's own additions come before those of the query around it.
  for (const auto& [before, text] : other.suffixes_) suffixes_[before].insert(0, text);
}

void Edits::clear(sql::Range range) {
  replacements_.erase(replacements_.lower_bound(range.begin), replacements_.lower_bound(range.end));
  suffixes_.erase(suffixes_.upper_bound(range.begin), suffixes_.upper_bound(range.end));
}

bool Edits::covers(std::size_t token) const {
  const auto next = replacements_.upper_bound(token);
  return next != replacements_.begin() && token < std::prev(next)->second.end;
}

Template Edits::apply(std::string_view text, const sql::Tokens& tokens, sql::Range range) const {
  Template result;
  std::size_t copied = tokens[range.begin].begin;
  const auto copy_to = [&](std::size_t end) {
    result.add(text.substr(copied, end - copied));
    copied = end;
  };
  for (std::size_t at = range.begin; at < range.end;) {
    if (const auto found = replacements_.find(at); found != replacements_.end()) {
      copy_to(tokens[at].begin);
      // Spaces keep new words apart from their neighbours.
      if (at > range.begin && tokens[at - 1].end() == tokens[at].begin && !tokens[at - 1].is('('))
        result.add(" ");
      result.append(found->second.text);
      at = found->second.end;
      copied = tokens[at - 1].end();
      if (tokens[at].begin == copied && tokens[at].kind != sql::TokenKind::symbol) result.add(" ");
    } else if (!tokens[at++].is(';')) {
      copy_to(tokens[at - 1].end());
    } else {
      copied = tokens[at - 1].end();
    }
    if (const auto suffix = suffixes_.find(at); suffix != suffixes_.end()) {
      result.add(suffix->second);
      if (tokens[at].begin == copied && tokens[at].kind != sql::TokenKind::symbol) result.add(" ");
    }
  }
  return result;
}

}  // namespace shoal::gather
