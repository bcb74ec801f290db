# Every build compiles tests/fuzz, as one unit. Only the preset "fuzz" links it with libFuzzer.
option(SHOAL_FUZZ "Build fuzz_parsers" OFF)

file(GLOB fuzz_sources CONFIGURE_DEPENDS tests/fuzz/*.cpp)
add_library(fuzz_targets OBJECT ${fuzz_sources})
target_link_libraries(fuzz_targets PUBLIC shoal_wire shoal_auth shoal_sql shoal_copy)

if(SHOAL_FUZZ)
  # The decoder is pure, though the rest of its layer is not.
  add_executable(fuzz_parsers src/changes/event.cpp)
  target_link_libraries(fuzz_parsers PRIVATE fuzz_targets)
  target_link_options(fuzz_parsers PRIVATE -fsanitize=fuzzer)
endif()
