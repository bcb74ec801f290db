// COPY data in text, CSV and binary. However it is cut into pieces, it must give the same streams.

#include "base/oids.h"
#include "copy/splitter.h"
#include "copy/widener.h"
#include "fuzz.h"

namespace shoal::fuzz {
namespace {

const placement::Keyspace& three_shards() {
  static const placement::Keyspace keyspace = [] {
    placement::Keyspace made{.shards = {0, 1, 2}};
    for (std::size_t slot = 0; slot < placement::kSlots; ++slot)
      made.owners.push_back(static_cast<ShardId>(slot % 3));
    return made;
  }();
  return keyspace;
}

copy::Layout pick_layout(Input& input) {
  copy::Layout layout;
  layout.format = input.pick({copy::Format::text, copy::Format::csv, copy::Format::binary});
  layout.delimiter = input.pick({'\t', ',', '|'});
  layout.quote = input.pick({'"', '\''});
  layout.escape = input.pick({layout.quote, '\\'});
  layout.null = input.pick({"\\N", "", "nil"});
  layout.header = input.flag() && layout.format != copy::Format::binary;
  layout.encodings.client = input.pick({"UTF8", "LATIN1", "SJIS", "GB18030"});
  const auto type = types::key_type_of(input.pick({oid::kInt4, oid::kText, oid::kUuid}));
  layout.key = {{type, input.byte() % 3U, input.flag(), input.flag()}};
  return layout;
}

// Each shard's stream and the widened one, or else the SQLSTATE.
std::vector<std::string> streams_of(const copy::Layout& layout, std::string_view data,
                                    std::string_view piece_sizes) {
  try {
    copy::Splitter splitter(layout, three_shards());
    copy::Widener widener(layout, {"added"}, {"value"});
    std::string widened;
    for (std::size_t i = 0; !data.empty(); ++i) {
      const std::size_t size =
          piece_sizes.empty() ? data.size() : 1 + (piece_sizes[i % piece_sizes.size()] & 15);
      // A block of its own, so that reading past it or keeping it shows.
      const std::vector<char> piece(data.begin(), data.begin() + std::min(size, data.size()));
      splitter.feed({piece.begin(), piece.end()});
      widened += widener.feed({piece.begin(), piece.end()}, false);
      data.remove_prefix(piece.size());
    }
    splitter.finish();
    widened += widener.feed({}, true);
    return {splitter.output(0), splitter.output(1), splitter.output(2), widened};
  } catch (const Error& error) {
    return {std::string(error.sqlstate())};
  }
}

}  // namespace

void copy_data(Input input) {
  using namespace std::string_view_literals;
  const copy::Layout layout = pick_layout(input);
  const std::string_view piece_sizes = input.take(4);
  std::string data;
  if (input.flag() && layout.format == copy::Format::binary)
    data = "PGCOPY\n\377\r\n\0\0\0\0\0\0\0\0\0"sv;
  data += input.rest();

  const auto whole = streams_of(layout, data, {});
  require(streams_of(layout, data, piece_sizes) == whole, "pieces of any size give the same");
  require(streams_of(layout, data, "\0"sv) == whole, "single bytes give the same");
  require(whole.size() == 1 || whole[0].size() + whole[1].size() + whole[2].size() >= data.size(),
          "no byte is dropped");
}

}  // namespace shoal::fuzz
