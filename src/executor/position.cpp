#include "executor/position.h"

#include <algorithm>
#include <ranges>

#include "types/encoding.h"

namespace shoal::executor {

void restore_position(Error& error, const planner::Piece& piece, std::string_view text,
                      std::string_view encoding) {
  if (error.get('P').empty()) return;
  const std::size_t characters = std::stoull(std::string(error.get('P')));
  const auto sql = std::string_view(piece.sql);
  const std::size_t offset = *std::ranges::partition_point(
      std::views::iota(std::size_t{0}, sql.size() + 1), [&](std::size_t end) {
        return end < sql.size() &&
               types::count_characters(sql.substr(0, end + 1), encoding) < characters;
      });
  const auto next = std::ranges::upper_bound(piece.origins, offset, {},
                                             [](const auto& origin) { return origin.first; });
  if (next == piece.origins.begin()) return error.erase('P');
  const auto [here, there] = *(next - 1);
  error.set('P', std::to_string(
                     types::count_characters(text.substr(0, there + offset - here), encoding) + 1));
}

}  // namespace shoal::executor
