#pragma once

#include <string>
#include <string_view>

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

// What decides where a COPY stream's rows end and what their keys are.
struct Layout : Syntax {
  bool key_force_null = false;      // FORCE_NULL names the key.
  bool key_force_not_null = false;  // FORCE_NOT_NULL names the key.
  std::size_t key_field = 0;
  types::KeyType key;
  // `client` is the ENCODING option, if there is one. The binary format ignores that option.
  types::Encodings encodings;
  std::size_t max_row_bytes = std::size_t{1} << 30;
};

}  // namespace shoal::copy
