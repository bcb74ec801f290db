#pragma once

#include <map>
#include <string>
#include <string_view>

struct _PQconninfoOption;  // NOLINT(bugprone-reserved-identifier): libpq's

// libpq's connection strings, and the passwords in them. No error quotes one.
namespace shoal::auth {

// Connection options, by keyword.
using Options = std::map<std::string, std::string>;

// Frees the list. Empty values are left out.
Options take_options(_PQconninfoOption* list);
// Also refuses what libpq would misread, so that a part of a password ends up in another option.
Options parse_options(const std::string& url);
std::string format_options(const Options& options);

// Takes any text, and errs towards true.
bool may_hold_password(std::string_view text);
// The same URL, in the same form if that is easy.
std::string without_passwords(const std::string& url);

}  // namespace shoal::auth
