#include "auth/scram.h"

#include <algorithm>
#include <cctype>
#include <utility>

#include "auth/crypto.h"
#include "auth/saslprep.h"
#include "base/error.h"

namespace shoal::auth {
namespace {

constexpr std::string_view kPlain = "SCRAM-SHA-256";
constexpr std::string_view kPlus = "SCRAM-SHA-256-PLUS";
constexpr std::string_view kBindingFlag = "p=tls-server-end-point";

// PostgreSQL's defaults.
constexpr int kIterations = 4096;
constexpr std::size_t kSaltBytes = 16;
constexpr std::size_t kNonceBytes = 18;

Error malformed(std::string detail) {
  return Error("08P01", "malformed SCRAM message").detail(std::move(detail));
}

// Removes and returns the text before the first `separator`, or all of it.
std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view part = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(part.size() + 1, text.size()));
  return part;
}

// Removes the first attribute, which must be `name`, and returns its value.
std::string_view take_attribute(std::string_view& message, char name) {
  const std::string_view attribute = take_until(message, ',');
  if (!attribute.starts_with(std::string{name, '='})) {
    throw malformed(std::string("Expected attribute \"") + name + "\".");
  }
  return attribute.substr(2);
}

std::string take_digest(std::string_view& message, char name) {
  auto digest = from_base64(take_attribute(message, name));
  if (!digest || digest->size() != kDigestBytes) throw malformed("Malformed proof or signature.");
  return std::move(*digest);
}

std::string_view take_nonce(std::string_view& message) {
  const std::string_view nonce = take_attribute(message, 'r');
  if (nonce.empty() || !std::ranges::all_of(nonce, [](char c) { return c > ' ' && c <= '~'; })) {
    throw malformed("The nonce is empty or has unprintable characters.");
  }
  return nonce;
}

void skip_extensions(std::string_view message) {
  while (!message.empty()) {
    if (std::isalpha(static_cast<unsigned char>(message[0])) == 0) {
      throw malformed("Expected an attribute.");
    }
    take_attribute(message, message[0]);
  }
}

bool is_count(std::string_view text) {
  return !text.empty() && text.find_first_not_of("0123456789") == std::string_view::npos;
}

// Turns a key into a proof, and back.
std::string mask(std::string_view bytes, std::string signature) {
  std::ranges::transform(bytes, signature, signature.begin(), std::bit_xor<char>());
  return signature;
}

}  // namespace

std::string random_nonce() {
  return to_base64(random_bytes(kNonceBytes));
}

ScramKeys derive_keys(std::string_view password, std::string_view salt, int iterations) {
  const std::string salted = pbkdf2(prepare_password(password), salt, iterations);
  return {hmac(salted, "Client Key"), hmac(salted, "Server Key")};
}

std::string make_verifier(std::string_view password) {
  const std::string salt = random_bytes(kSaltBytes);
  const ScramKeys keys = derive_keys(password, salt, kIterations);
  return std::string(kPlain) + '$' + std::to_string(kIterations) + ':' + to_base64(salt) + '$' +
         to_base64(sha256(keys.client_key)) + ':' + to_base64(keys.server_key);
}

ScramServer::ScramServer(std::string_view role, const std::optional<std::string>& verifier,
                         std::string_view mock_secret, std::string channel, std::string nonce)
    : role_(role), channel_(std::move(channel)), nonce_(std::move(nonce)) {
  // Computed for every role, so that an unknown one takes no longer.
  const std::string mock = hmac(sha256(mock_secret), role);
  genuine_ = verifier && read_verifier(*verifier);
  if (genuine_) return;
  iterations_ = std::to_string(kIterations);
  salt_ = to_base64(mock.substr(0, kSaltBytes));
  stored_key_ = server_key_ = mock;
}

bool ScramServer::read_verifier(std::string_view verifier) {
  if (take_until(verifier, '$') != kPlain) return false;
  iterations_ = take_until(verifier, ':');
  salt_ = take_until(verifier, '$');
  stored_key_ = from_base64(take_until(verifier, ':')).value_or("");
  server_key_ = from_base64(verifier).value_or("");
  return is_count(iterations_) && from_base64(salt_) && stored_key_.size() == kDigestBytes &&
         server_key_.size() == kDigestBytes;
}

std::string ScramServer::mechanisms() const {
  const std::string plus = channel_.empty() ? "" : std::string(kPlus) + '\0';
  return plus + std::string(kPlain) + '\0' + '\0';
}

void ScramServer::check_binding_flag(std::string_view mechanism, std::string_view flag) const {
  if (mechanism == kPlus && !channel_.empty()) {
    if (flag != kBindingFlag) throw malformed("Expected tls-server-end-point channel binding.");
  } else if (mechanism != kPlain) {
    throw Error("08P01", "client selected an invalid SASL authentication mechanism");
  } else if (flag == "y" && !channel_.empty()) {
    throw Error("28000", "SCRAM channel binding negotiation error")
        .detail("The server offered channel binding, but the offer did not reach the client.");
  } else if (flag != "n" && flag != "y") {
    throw malformed("Unexpected channel-binding flag.");
  }
}

std::string ScramServer::challenge(std::string_view mechanism, std::string_view client_first) {
  if (!binding_.empty()) throw malformed("The exchange has already begun.");
  std::string_view rest = client_first;
  const std::string_view flag = take_until(rest, ',');
  check_binding_flag(mechanism, flag);
  if (rest.starts_with("a=")) {
    throw unsupported("client uses authorization identity, but it is not supported",
                      "Log in as the role itself.");
  }
  if (!take_until(rest, ',').empty()) throw malformed("Expected a comma after the flag.");
  if (rest.starts_with("m=")) {
    throw unsupported("client requires an unsupported SCRAM extension",
                      "Log in without the extension.");
  }
  const std::string bare_first(rest);
  take_attribute(rest, 'n');  // The start-up message has named the role.
  nonce_.insert(0, take_nonce(rest));
  skip_extensions(rest);

  binding_ = to_base64(std::string(flag) + ",," + (flag == kBindingFlag ? channel_ : ""));
  std::string server_first = "r=" + nonce_ + ",s=" + salt_ + ",i=" + iterations_;
  transcript_ = bare_first + ',' + server_first + ',';
  return server_first;
}

std::string ScramServer::verify(std::string_view client_final) {
  // Each challenge allows one attempt.
  std::string transcript = std::exchange(transcript_, {});
  if (transcript.empty()) throw malformed("No challenge awaits an answer.");
  const std::size_t last_comma = client_final.rfind(',');
  if (last_comma == std::string_view::npos) throw malformed("Expected a proof.");
  std::string_view signed_part = client_final.substr(0, last_comma);
  std::string_view rest = client_final.substr(last_comma + 1);
  transcript += signed_part;

  const std::string proof = take_digest(rest, 'p');
  if (take_attribute(signed_part, 'c') != binding_) {
    throw Error("28000", "SCRAM channel binding check failed");
  }
  if (take_nonce(signed_part) != nonce_) {
    throw Error("08P01", "invalid SCRAM response").detail("Nonce does not match.");
  }
  skip_extensions(signed_part);

  std::string client_key = mask(proof, hmac(stored_key_, transcript));
  if (!secrets_equal(sha256(client_key), stored_key_) || !genuine_) {
    throw Error("28P01", "password authentication failed for user \"" + role_ + '"');
  }
  keys_ = {std::move(client_key), server_key_};
  return "v=" + to_base64(hmac(server_key_, transcript));
}

const ScramKeys& ScramServer::keys() const {
  return keys_;
}

ScramClient::ScramClient(ScramKeys keys, std::string channel, std::string user, std::string nonce)
    : keys_(std::move(keys)),
      channel_(std::move(channel)),
      user_(std::move(user)),
      nonce_(std::move(nonce)) {}

std::string_view ScramClient::mechanism() const {
  return channel_.empty() ? kPlain : kPlus;
}

std::string ScramClient::header() const {
  return std::string(channel_.empty() ? "n" : kBindingFlag) + ",,";
}

std::string ScramClient::bare_first() const {
  return "n=" + user_ + ",r=" + nonce_;
}

std::string ScramClient::first() {
  return header() + bare_first();
}

std::string ScramClient::prove(std::string_view server_first) {
  std::string_view rest = server_first;
  const std::string_view nonce = take_nonce(rest);
  if (!nonce.starts_with(nonce_) || nonce == nonce_) throw malformed("Nonce does not match.");
  // The keys already embody the salt and the count.
  if (!from_base64(take_attribute(rest, 's')) || !is_count(take_attribute(rest, 'i'))) {
    throw malformed("Malformed salt or iteration count.");
  }
  skip_extensions(rest);

  const std::string answer = "c=" + to_base64(header() + channel_) + ",r=" + std::string(nonce);
  const std::string transcript = bare_first() + ',' + std::string(server_first) + ',' + answer;
  server_signature_ = hmac(keys_.server_key, transcript);
  const std::string signature = hmac(sha256(keys_.client_key), transcript);
  return answer + ",p=" + to_base64(mask(keys_.client_key, signature));
}

void ScramClient::check(std::string_view server_final) const {
  if (!secrets_equal(take_digest(server_final, 'v'), server_signature_)) {
    throw Error("28000", "incorrect server signature");
  }
  skip_extensions(server_final);
}

}  // namespace shoal::auth
