#pragma once

#include <span>
#include <string>
#include <string_view>

#include "base/error.h"

// What to tell someone who has made a mistake.
namespace shoal::cli {

// The error's hint, or one for a failure to connect, which libpq gives only as words.
std::string_view remedy_for(const Error& error);

// 'Did you mean "x"?' for the known word that is nearest; empty if none is near.
std::string suggest(std::string_view word, std::span<const std::string> known);

}  // namespace shoal::cli
