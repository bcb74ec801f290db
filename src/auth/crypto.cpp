#include "auth/crypto.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/rand.h>

#include "auth/scram.h"
#include "base/error.h"

namespace shoal::auth {
namespace {

const unsigned char* in(std::string_view bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}

unsigned char* out(std::string& bytes) {
  return reinterpret_cast<unsigned char*>(bytes.data());
}

int length(std::string_view bytes) {
  return static_cast<int>(bytes.size());
}

void require(bool success, const char* action) {
  if (!success) throw Error("XX000", std::string("could not ") + action);
}

}  // namespace

std::string random_bytes(std::size_t count) {
  std::string bytes(count, '\0');
  require(RAND_bytes(out(bytes), length(bytes)) == 1, "generate random bytes");
  return bytes;
}

std::string sha256(std::string_view bytes) {
  std::string digest(kDigestBytes, '\0');
  require(EVP_Digest(in(bytes), bytes.size(), out(digest), nullptr, EVP_sha256(), nullptr) == 1,
          "compute a SHA-256 digest");
  return digest;
}

std::string hmac(std::string_view key, std::string_view bytes) {
  std::string digest(kDigestBytes, '\0');
  require(HMAC(EVP_sha256(), in(key), length(key), in(bytes), bytes.size(), out(digest), nullptr) !=
              nullptr,
          "compute an HMAC");
  return digest;
}

std::string pbkdf2(std::string_view password, std::string_view salt, int iterations) {
  std::string key(kDigestBytes, '\0');
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the size is passed
  require(PKCS5_PBKDF2_HMAC(password.data(), length(password), in(salt), length(salt), iterations,
                            EVP_sha256(), length(key), out(key)) == 1,
          "hash a password");
  return key;
}

bool secrets_equal(std::string_view a, std::string_view b) {
  return a.size() == b.size() && CRYPTO_memcmp(in(a), in(b), a.size()) == 0;
}

std::string to_base64(std::string_view bytes) {
  std::string text((bytes.size() + 2) / 3 * 4, '\0');
  EVP_EncodeBlock(out(text), in(bytes), length(bytes));
  return text;
}

std::optional<std::string> from_base64(std::string_view text) {
  std::string bytes(text.size(), '\0');
  if (EVP_DecodeBlock(out(bytes), in(text), length(text)) < 0) return std::nullopt;
  bytes.resize(std::min(text.find('='), text.size()) * 3 / 4);
  if (to_base64(bytes) != text) return std::nullopt;
  return bytes;
}

}  // namespace shoal::auth
