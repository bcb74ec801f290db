#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "placement/salt.h"
#include "types/key.h"

namespace shoal::copy {

enum class Format { text, csv, binary };

constexpr std::size_t kBinaryHeaderSize = 19;  // As a server writes it.
constexpr std::string_view kBinaryTrailer = "\xff\xff";

struct Syntax {
  Format format = Format::text;
  char delimiter = '\t';
  char quote = '"';
  char escape = '"';
  std::string null = "\\N";  // In the data's encoding or the server's.
  bool header = false;       // HEADER true or MATCH.
};

// A column of the shard key.
struct KeyField {
  types::KeyType type;
  std::size_t field = 0;
  bool force_null = false;      // FORCE_NULL names it.
  bool force_not_null = false;  // FORCE_NOT_NULL names it.
};

// What decides where a COPY stream's rows end and what their keys are.
struct Layout : Syntax {
  std::vector<KeyField> key;
  placement::Salts salts;
  // `client` is the ENCODING option, if there is one. The binary format ignores that option.
  types::Encodings encodings;
  std::size_t max_row_bytes = std::size_t{1} << 30;
};

}  // namespace shoal::copy
