#pragma once

#include <optional>
#include <string>
#include <string_view>

// SCRAM-SHA-256, both ways. A failed or malformed exchange throws Error.
namespace shoal::auth {

// What a client's proof reveals: enough to log in wherever the same verifier is stored.
struct ScramKeys {
  std::string client_key;
  std::string server_key;
  bool operator==(const ScramKeys&) const = default;
};

std::string random_bytes(std::size_t count);

std::string random_nonce();

// The keys of a UTF-8 `password`, which is normalised as PostgreSQL does it.
ScramKeys derive_keys(std::string_view password, std::string_view salt, int iterations);

// The text that PostgreSQL stores for `password`, with a fresh salt.
std::string make_verifier(std::string_view password);

// The router's side of a client's login.
class ScramServer {
 public:
  // Without a usable `verifier` the exchange looks the same, with a salt that is steady for `role`
  // and `mock_secret`, and fails at its end. `channel` is the tls-server-end-point data, or empty.
  ScramServer(std::string_view role, const std::optional<std::string>& verifier,
              std::string_view mock_secret, std::string channel,
              std::string nonce = random_nonce());

  // The body of AuthenticationSASL after its code: names ended by NUL, then one more NUL.
  std::string mechanisms() const;
  std::string challenge(std::string_view mechanism, std::string_view client_first);
  // Returns the server's final message, or throws 28P01.
  std::string verify(std::string_view client_final);
  // Empty until `verify` has succeeded.
  const ScramKeys& keys() const;

 private:
  bool read_verifier(std::string_view verifier);
  void check_binding_flag(std::string_view mechanism, std::string_view flag) const;

  std::string role_;
  std::string channel_;
  std::string nonce_;  // Ours; after `challenge`, the client's and ours.
  bool genuine_ = false;
  std::string iterations_;
  std::string salt_;  // In base64.
  std::string stored_key_;
  std::string server_key_;
  std::string binding_;     // What the client's final message must echo.
  std::string transcript_;  // The messages so far, as both sides sign them.
  ScramKeys keys_;
};

// The router's side of its own login to a shard.
class ScramClient {
 public:
  // `channel` is as above; pass it only if the server offers SCRAM-SHA-256-PLUS.
  // PostgreSQL ignores `user`, which must have no comma or equals sign.
  ScramClient(ScramKeys keys, std::string channel, std::string user = "",
              std::string nonce = random_nonce());

  std::string_view mechanism() const;
  std::string first();
  std::string prove(std::string_view server_first);
  void check(std::string_view server_final) const;

 private:
  std::string header() const;
  std::string bare_first() const;

  ScramKeys keys_;
  std::string channel_;
  std::string user_;
  std::string nonce_;
  std::string server_signature_;
};

}  // namespace shoal::auth
