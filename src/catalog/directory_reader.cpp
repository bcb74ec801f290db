#include "catalog/directory_reader.h"

#include <boost/algorithm/hex.hpp>
#include <nlohmann/json.hpp>

#include "base/bytes.h"
#include "catalog/unpack.h"

namespace shoal::catalog {
namespace {

std::vector<placement::Directory::Entry> read_entries(const std::string& hex) {
  constexpr std::size_t kHashSize = sizeof(std::uint64_t);
  constexpr std::size_t kEntrySize = kHashSize + sizeof(ShardId);
  const std::string bytes = boost::algorithm::unhex(hex);
  std::vector<placement::Directory::Entry> entries;
  for (std::size_t at = 0; at + kEntrySize <= bytes.size(); at += kEntrySize) {
    entries.push_back({.hash = load_big<std::uint64_t>(&bytes[at]),
                       .shard = load_big<ShardId>(&bytes[at + kHashSize])});
  }
  return entries;
}

}  // namespace

// Each page has a snapshot of its own, so several are followed by what has changed since the first.
bool DirectoryReader::add(std::string_view answer) {
  const nlohmann::json page = unpack(answer);
  for (const auto& listed : page.at("entries").items()) {
    auto& directory = directories_.by_name[listed.key()];
    placement::Directory changed = directory ? *directory : placement::Directory{};
    changed.assign(read_entries(listed.value()));
    directory = std::make_shared<const placement::Directory>(std::move(changed));
  }
  const bool is_first = after_.empty();
  if (is_first) first_snapshot_ = page.at("as_of");
  after_ = page.at("last").is_null() ? "" : page.at("last");
  if (after_.empty()) directories_.as_of = first_snapshot_;
  return !is_first || !after_.empty();
}

}  // namespace shoal::catalog
