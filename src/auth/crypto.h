#pragma once

#include <optional>
#include <string>
#include <string_view>

// OpenSSL's primitives, on strings of bytes.
namespace shoal::auth {

constexpr std::size_t kDigestBytes = 32;

std::string sha256(std::string_view bytes);
std::string hmac(std::string_view key, std::string_view bytes);
std::string pbkdf2(std::string_view password, std::string_view salt, int iterations);

// Takes the same time wherever the two differ.
bool secrets_equal(std::string_view a, std::string_view b);

std::string to_base64(std::string_view bytes);
// Accepts only what `to_base64` writes.
std::optional<std::string> from_base64(std::string_view text);

}  // namespace shoal::auth
