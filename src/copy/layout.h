#pragma once

#include <string>

#include "types/key.h"

namespace shoal::copy {

enum class Format { text, csv, binary };

// What decides where a COPY stream's rows end and what their keys are.
struct Layout {
  Format format = Format::text;
  char delimiter = '\t';
  char quote = '"';
  char escape = '"';
  std::string null = "\\N";         // In the data's encoding or the server's.
  bool header = false;              // HEADER true or MATCH.
  bool key_force_null = false;      // FORCE_NULL names the key.
  bool key_force_not_null = false;  // FORCE_NOT_NULL names the key.
  std::size_t key_field = 0;
  types::KeyType key;
  // `client` is the ENCODING option, if there is one. The binary format ignores that option.
  types::Encodings encodings;
  std::size_t max_row_bytes = std::size_t{1} << 30;
};

}  // namespace shoal::copy
