// One message of a logical replication stream.

#include "changes/event.h"
#include "fuzz.h"

namespace shoal::fuzz {

void change_stream(Input input) {
  constexpr std::size_t kPositionsAndTime = 24;
  std::string message = input.flag() ? 'w' + std::string(kPositionsAndTime, '\0') : "";
  message += input.rest();
  const std::vector<char> bytes(message.begin(), message.end());  // With no byte to spare.
  const changes::Event event = changes::decode({bytes.begin(), bytes.end()});
  if (std::holds_alternative<changes::Ignored>(event)) return;
  try {
    changes::decode({bytes.begin(), bytes.end() - 1});
  } catch (const Error&) {
    return;
  }
  require(false, "a message that is cut short is refused");
}

}  // namespace shoal::fuzz
