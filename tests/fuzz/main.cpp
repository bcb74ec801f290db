// libFuzzer's entry. FUZZ_TARGET names the target; see scripts/fuzz-parsers.

#include <cstdint>
#include <map>

#include "fuzz.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* bytes, std::size_t size) {
  using namespace shoal::fuzz;
  static const auto target = [] {
    const std::map<std::string_view, void (*)(Input)> targets{
        {"wire", wire_messages}, {"scram", scram_messages},  {"sql", sql_text},
        {"copy", copy_data},     {"changes", change_stream}, {"keys", key_values}};
    const char* name = std::getenv("FUZZ_TARGET");
    require(name != nullptr && targets.contains(name), "FUZZ_TARGET names a target");
    return targets.at(name);
  }();
  try {
    target(Input({reinterpret_cast<const char*>(bytes), size}));
  } catch (const shoal::Error& error) {
    require(error.sqlstate().size() == 5, "an error has a SQLSTATE");
  }
  return 0;
}
