#include "auth/scram.h"

#include <gtest/gtest.h>

#include "auth/crypto.h"
#include "base/error.h"

namespace shoal::auth {
namespace {

using namespace std::string_literals;

// The exchange in section 3 of RFC 7677.
constexpr const char* kClientNonce = "rOprNGfwEbeRWgbNEkqO";
constexpr const char* kServerNonce = "%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0";
constexpr const char* kSalt = "W22ZaJ0SNY7soEsUEjb6gQ==";
constexpr const char* kProof = "dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=";
constexpr const char* kServerFinal = "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=";
const std::string kNonce = "r="s + kClientNonce + kServerNonce;
const std::string kClientFirst = "n,,n=user,r="s + kClientNonce;
const std::string kServerFirst = kNonce + ",s=" + kSalt + ",i=4096";
const std::string kClientFinal = "c=biws," + kNonce + ",p=" + kProof;

ScramKeys keys_for(std::string_view password, const std::string& verifier) {
  const std::size_t salt = verifier.find(':') + 1;
  return derive_keys(password,
                     from_base64(verifier.substr(salt, verifier.rfind('$') - salt)).value(), 4096);
}

const ScramKeys& rfc_keys() {
  static const ScramKeys keys = derive_keys("pencil", from_base64(kSalt).value(), 4096);
  return keys;
}

ScramServer rfc_server(std::string channel = "") {
  const std::string verifier = "SCRAM-SHA-256$4096:"s + kSalt + '$' +
                               to_base64(sha256(rfc_keys().client_key)) + ':' +
                               to_base64(rfc_keys().server_key);
  return {"user", verifier, "secret", std::move(channel), kServerNonce};
}

// The SQLSTATE that `action` throws, or "ok".
std::string outcome(const auto& action) {
  try {
    action();
  } catch (const Error& error) {
    return std::string(error.sqlstate());
  }
  return "ok";
}

void log_in(ScramServer server, ScramClient client) {
  client.check(server.verify(client.prove(server.challenge(client.mechanism(), client.first()))));
}

TEST(Scram, ServerFollowsTheRfc) {
  ScramServer server = rfc_server();
  EXPECT_EQ(server.mechanisms(), "SCRAM-SHA-256\0\0"s);
  EXPECT_EQ(server.challenge("SCRAM-SHA-256", kClientFirst), kServerFirst);
  EXPECT_EQ(server.verify(kClientFinal), kServerFinal);
  EXPECT_EQ(server.keys(), rfc_keys());
  EXPECT_EQ(outcome([&] { server.verify(kClientFinal); }), "08P01");
}

TEST(Scram, ClientFollowsTheRfc) {
  ScramClient client(rfc_keys(), "", "user", kClientNonce);
  EXPECT_EQ(client.first(), kClientFirst);
  EXPECT_EQ(outcome([&] { client.check(kServerFinal); }), "28000");
  EXPECT_EQ(client.prove(kServerFirst), kClientFinal);
  EXPECT_EQ(outcome([&] { client.check(kServerFinal); }), "ok");
  EXPECT_EQ(outcome([&] { client.check("v="s + kProof); }), "28000");
  EXPECT_EQ(outcome([&] { client.check("v="); }), "08P01");
  EXPECT_EQ(outcome([&] { client.check("e=other-error"); }), "08P01");
}

TEST(Scram, NormalisesPasswordsAsPostgresqlDoes) {
  // What PostgreSQL 15 stored for the first of these.
  const std::string verifier =
      "SCRAM-SHA-256$4096:fy4lTGVMxkuxUVTg+KmUxQ==$0H7ao0SwofHQlA/"
      "0UutILt6+LCSf2pDR6V3kS2F7+I8=:iMDSAx8RlkmHXh3KxAqmm+96Gggpm8xfUI6CX2DyODM=";
  for (const char* password : {"Ⅸ é", "IX e\u0301"}) {
    EXPECT_EQ(outcome([&] { log_in({"r", verifier, "", ""}, {keys_for(password, verifier), ""}); }),
              "ok");
  }
}

TEST(Scram, MakesVerifiersWithFreshSalts) {
  for (const char* password : {"pencil", "", "not UTF-8: \xe9"}) {
    const std::string verifier = make_verifier(password);
    EXPECT_NE(verifier, make_verifier(password));
    EXPECT_EQ(outcome([&] { log_in({"r", verifier, "", ""}, {keys_for(password, verifier), ""}); }),
              "ok");
  }
}

TEST(Scram, FailsAlikeForAWrongPasswordAndAnUnusableVerifier) {
  const std::optional<std::string> verifiers[] = {make_verifier("other"), std::nullopt, "md5abc",
                                                  "SCRAM-SHA-256$4096:AAAA$AAAA:AAAA"};
  for (const auto& verifier : verifiers) {
    try {
      log_in({"ann", verifier, "secret", ""}, {rfc_keys(), ""});
      ADD_FAILURE();
    } catch (const Error& error) {
      EXPECT_EQ(error.fields(),
                Error("28P01", "password authentication failed for user \"ann\"").fields());
    }
  }
}

TEST(Scram, GivesAnUnknownRoleASteadySalt) {
  const auto challenge = [](const char* role, const char* secret) {
    return ScramServer(role, std::nullopt, secret, "", kServerNonce)
        .challenge("SCRAM-SHA-256", kClientFirst);
  };
  EXPECT_EQ(challenge("ann", "a"), challenge("ann", "a"));
  EXPECT_NE(challenge("ann", "a"), challenge("bob", "a"));
  EXPECT_NE(challenge("ann", "a"), challenge("ann", "b"));
  EXPECT_EQ(challenge("ann", "a").size(), kServerFirst.size());
}

TEST(Scram, BindsTheChannel) {
  EXPECT_EQ(rfc_server("tls").mechanisms(), "SCRAM-SHA-256-PLUS\0SCRAM-SHA-256\0\0"s);
  EXPECT_EQ(outcome([] { log_in(rfc_server("tls"), {rfc_keys(), "tls"}); }), "ok");
  EXPECT_EQ(outcome([] { log_in(rfc_server("tls"), {rfc_keys(), ""}); }), "ok");
  EXPECT_EQ(outcome([] { log_in(rfc_server("tls"), {rfc_keys(), "other"}); }), "28000");
  EXPECT_EQ(outcome([] { log_in(rfc_server(), {rfc_keys(), "tls"}); }), "08P01");
  EXPECT_EQ(outcome([] { rfc_server("tls").challenge("SCRAM-SHA-256-PLUS", kClientFirst); }),
            "08P01");
}

TEST(Scram, DetectsADowngrade) {
  EXPECT_EQ(outcome([] { rfc_server("tls").challenge("SCRAM-SHA-256", "y,,n=,r=a"); }), "28000");
  ScramServer server = rfc_server();
  server.challenge("SCRAM-SHA-256", "y" + kClientFirst.substr(1));
  EXPECT_EQ(outcome([&] { server.verify(kClientFinal); }), "28000");
}

TEST(Scram, RejectsMalformedFirstMessages) {
  for (const char* bad : {"", "n", "n,,", "n,,n=", "n,,n=,r=", "n,,r=a", "n,x,n=,r=a", "x,,n=,r=a",
                          "n,,n=,r=a b", "n,,n=,r=a,junk", "p=tls-server-end-point,,n=,r=a"}) {
    EXPECT_EQ(outcome([&] { rfc_server().challenge("SCRAM-SHA-256", bad); }), "08P01") << bad;
  }
  for (const char* unknown : {"n,a=ann,n=,r=a", "n,,m=x,n=,r=a"}) {
    EXPECT_EQ(outcome([&] { rfc_server().challenge("SCRAM-SHA-256", unknown); }), "0A000");
  }
  EXPECT_EQ(outcome([] { rfc_server().challenge("PLAIN", kClientFirst); }), "08P01");
}

TEST(Scram, RejectsMalformedAnswers) {
  EXPECT_EQ(outcome([] { rfc_server().verify(kClientFinal); }), "08P01");
  std::vector<std::string> answers = {kClientFinal + ",x=1", "c=biws,r=other,p="s + kProof};
  for (std::size_t size = 0; size < kClientFinal.size(); ++size)
    answers.push_back(kClientFinal.substr(0, size));
  for (const std::string& bad : answers) {
    ScramServer server = rfc_server();
    server.challenge("SCRAM-SHA-256", kClientFirst);
    EXPECT_EQ(outcome([&] { server.verify(bad); }), "08P01") << bad;
    EXPECT_EQ(server.keys(), ScramKeys());
  }
}

TEST(Scram, RejectsMalformedChallenges) {
  for (const std::string& bad : {""s, kNonce, kNonce + ",s=!,i=1", kNonce + ",s=AAAA,i=x",
                                 "r=other,s=AAAA,i=1"s, "r="s + kClientNonce + ",s=AAAA,i=1"}) {
    EXPECT_EQ(outcome([&] { ScramClient(rfc_keys(), "", "", kClientNonce).prove(bad); }), "08P01")
        << bad;
  }
}

}  // namespace
}  // namespace shoal::auth
