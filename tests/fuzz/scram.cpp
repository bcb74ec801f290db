// A true exchange, of which the input changes one message.

#include "auth/scram.h"

#include "auth/crypto.h"
#include "fuzz.h"

namespace shoal::fuzz {

void scram_messages(Input input) {
  static const auth::ScramKeys keys = auth::derive_keys("password", "salt", 1);
  static const std::string verifier = "SCRAM-SHA-256$1:" + auth::to_base64("salt") + '$' +
                                      auth::to_base64(auth::sha256(keys.client_key)) + ':' +
                                      auth::to_base64(keys.server_key);
  enum Step { stored, client_first, server_first, client_final, server_final, steps };
  const int changed_step = input.byte() % steps;
  const std::string channel = input.flag() ? "certificate" : "";
  bool is_changed = false;
  const auto pass = [&](Step step, const std::string& message) {
    if (step != changed_step) return message;
    const std::size_t at = input.byte() % (message.size() + 1), dropped = input.byte();
    std::string other = std::string(message).replace(at, dropped, input.rest());
    is_changed = other != message;
    return other;
  };

  auth::ScramClient client(keys, channel, "", "client");
  try {
    auth::ScramServer server("role", pass(stored, verifier), "secret", channel, "server");
    const auto challenge = server.challenge(client.mechanism(), pass(client_first, client.first()));
    const auto proof = client.prove(pass(server_first, challenge));
    client.check(pass(server_final, server.verify(pass(client_final, proof))));
    require(server.keys().client_key == keys.client_key, "a login reveals the client's key");
  } catch (const Error&) {
    return require(is_changed, "a true exchange succeeds");
  }
  require(!is_changed || (changed_step != client_first && changed_step != server_first),
          "the proof covers the first messages");
}

}  // namespace shoal::fuzz
