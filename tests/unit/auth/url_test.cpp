#include "auth/url.h"

#include <gtest/gtest.h>

#include "base/error.h"

namespace shoal::auth {
namespace {

TEST(Url, LosesItsPasswordsAndKeepsItsForm) {
  EXPECT_EQ(without_passwords("postgresql://u:p%40w@h:1/d?sslmode=require"),
            "postgresql://u@h:1/d?sslmode=require");
  EXPECT_EQ(without_passwords("host=h password='a \\' b' sslpassword=c"), "host='h'");
  EXPECT_EQ(without_passwords("postgresql://u@h/d?pass%77ord=a"), "dbname='d' host='h' user='u'");
  EXPECT_EQ(without_passwords("postgresql://u@h:1/d"), "postgresql://u@h:1/d");
}

TEST(Url, IsRefusedIfPartOfAPasswordWouldBeTakenForAPlace) {
  for (const char* url : {"postgresql://u:pass@word@h/d", "postgresql://u:pass/word@h/d",
                          "postgresql://h:1?password=pass@word", "postgresql://h?password=a@b",
                          "dbname=postgresql://u:password@h"}) {
    EXPECT_THROW(parse_options(url), Error) << url;
  }
  EXPECT_EQ(parse_options("postgresql://h/d?password=a@b").at("password"), "a@b");
}

}  // namespace
}  // namespace shoal::auth
