#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/values.h"
#include "wire/message.h"

// The messages of protocol 3.0.
namespace shoal::wire {

namespace from_client {
constexpr char kBind = 'B', kClose = 'C', kCopyData = 'd', kCopyDone = 'c', kCopyFail = 'f',
               kDescribe = 'D', kExecute = 'E', kFlush = 'H', kFunctionCall = 'F', kParse = 'P',
               kPassword = 'p', kQuery = 'Q', kSync = 'S', kTerminate = 'X';
}

namespace from_server {
constexpr char kAuthentication = 'R', kBackendKey = 'K', kBindComplete = '2', kCloseComplete = '3',
               kCommandComplete = 'C', kCopyData = 'd', kCopyDone = 'c', kCopyIn = 'G',
               kCopyOut = 'H', kDataRow = 'D', kEmptyQuery = 'I', kError = 'E',
               kFunctionResult = 'V', kNegotiateVersion = 'v', kNoData = 'n', kNotice = 'N',
               kNotification = 'A', kParameterDescription = 't', kParameterStatus = 'S',
               kParseComplete = '1', kPortalSuspended = 's', kReady = 'Z', kRowDescription = 'T';
}

// The codes that open a connection.
constexpr std::uint32_t kVersion3 = 3U << 16, kCancelRequest = 80877102, kSslRequest = 80877103,
                        kGssRequest = 80877104;

// The codes of Authentication messages.
constexpr std::uint32_t kAuthenticated = 0, kSasl = 10, kSaslContinue = 11, kSaslFinal = 12;

// None means text throughout, and one holds for every column.
using Formats = std::span<const std::uint16_t>;
inline constexpr std::uint16_t kAllBinary[] = {1};

inline bool is_binary(Formats formats, std::size_t column) {
  if (formats.size() == 1) return formats[0] != 0;
  return column < formats.size() && formats[column] != 0;
}

struct Parse {
  std::string_view name;
  std::string_view sql;
  std::vector<Oid> types;

  void read(std::string_view body);
};

struct Bind {
  std::string_view portal;
  std::string_view statement;
  std::vector<Value> values;
  std::vector<std::uint16_t> result_formats;

  // Reuses the vectors' memory.
  void read(std::string_view body);
};

struct Field {
  std::string_view name;
  Oid table = 0;
  std::uint16_t column = 0;
  Oid type = 0;
  std::uint16_t size = 0;
  std::uint32_t modifier = 0;
  bool binary = false;
};

std::vector<Field> read_fields(std::string_view row_description);
std::string fields_body(std::span<const Field> fields);
// The same description, of results in `formats`.
std::string with_formats(std::string_view row_description, Formats formats);

std::vector<Oid> read_types(Reader& reader);
void write_types(Writer& writer, std::span<const Oid> types);

Row read_row(std::string_view data_row);
void write_row(std::string& out, const Row& row);

Error read_error(std::string_view body);
void write_error(std::string& out, char type, const Error& error);

// The number that ends a command tag, such as "INSERT 0 3"; nothing if it has none.
std::optional<std::uint64_t> tag_count(std::string_view tag);
std::string with_count(std::string_view tag, std::uint64_t count);

}  // namespace shoal::wire
