// The start-up message, and the messages of clients and servers.

#include "fuzz.h"
#include "wire/protocol.h"
#include "wire/startup.h"

namespace shoal::fuzz {
namespace {

std::string_view body_of(const std::string& message) {
  return wire::peek(message)->body();
}

void read_body(char type, std::string_view body) {
  std::string again;
  switch (type) {
    case wire::from_client::kParse:
      return wire::Parse().read(body);
    case wire::from_client::kBind:
      return wire::Bind().read(body);
    case wire::from_server::kRowDescription:
      again = wire::fields_body(wire::read_fields(body));
      return require(wire::with_formats(again, {}) == wire::with_formats(body, {}),
                     "a description survives being written");
    case wire::from_server::kDataRow:
      wire::write_row(again, wire::read_row(body));
      return require(body.starts_with(body_of(again)), "a row is written as it was read");
    case wire::from_server::kError:
      wire::write_error(again, type, wire::read_error(body));
      return require(body.starts_with(body_of(again)), "an error is written as it was read");
    case wire::from_server::kCommandComplete:
      again = wire::with_count(body, 7);
      return require(!wire::tag_count(body) || wire::tag_count(again) == 7, "a tag takes a count");
    default:
      require(!wire::read_startup(body).user.empty(), "a start-up message names a user");
  }
}

}  // namespace

void wire_messages(Input input) {
  // Most changes to a framed message would only spoil its length.
  if (input.flag()) {
    const auto type = static_cast<char>(input.byte());
    return read_body(type, input.rest());
  }
  while (const auto message = wire::peek(input.rest())) {
    require(!wire::peek(message->whole.substr(0, message->whole.size() - 1)),
            "a message is not taken before all of it has come");
    read_body(message->type(), message->body());
    input.take(message->whole.size());
  }
}

}  // namespace shoal::fuzz
