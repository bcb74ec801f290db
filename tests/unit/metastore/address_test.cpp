#include "metastore/address.h"

#include <gtest/gtest.h>

#include "base/error.h"

namespace shoal::metastore {
namespace {

TEST(Address, OptionsSurviveFormatting) {
  const Options options{{"dbname", "a b' host=elsewhere"}, {"password", "\\'\\"}};
  EXPECT_EQ(parse_options(format_options(options)), options);
}

TEST(Address, ABadUrlIsNotQuotedInItsError) {
  try {
    parse_options("postgresql://me:hunter2@[");
    FAIL();
  } catch (const Error& error) {
    for (const auto& [code, text] : error.fields()) {
      EXPECT_EQ(text.find("hunter2"), std::string::npos);
    }
  }
}

TEST(Address, AShardTakesCredentialsFromHomeButNotItsLocation) {
  const Options home{{"host", "home"},      {"hostaddr", "127.0.0.2"}, {"port", "6000"},
                     {"dbname", "app"},     {"user", "admin"},         {"password", "secret"},
                     {"sslmode", "require"}};
  const Address address = shard_address("postgresql://other", home);
  EXPECT_EQ(address.options.at("user"), "admin");
  EXPECT_EQ(address.options.at("password"), "");
  EXPECT_EQ(address.fallback_password, "secret");

  const catalog::Endpoint endpoint = endpoint_of(address.options);
  EXPECT_EQ(endpoint.host, "other");
  EXPECT_EQ(endpoint.address, "");
  EXPECT_EQ(endpoint.port, "5432");
  EXPECT_EQ(endpoint.database, "app");
  EXPECT_EQ(endpoint.ssl_mode, "require");
}

}  // namespace
}  // namespace shoal::metastore
