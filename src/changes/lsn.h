#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace shoal::changes {

// A place in a server's write-ahead log.
using Lsn = std::uint64_t;

// PostgreSQL's spelling: "16/B374D848". Anything else throws.
Lsn parse_lsn(std::string_view text);
std::string format_lsn(Lsn lsn);

}  // namespace shoal::changes
