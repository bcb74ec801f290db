#include "frontend/login.h"

#include <fmt/core.h>

#include "auth/pass.h"
#include "auth/scram.h"
#include "backend/outage.h"
#include "backend/reserved_settings.h"
#include "wire/startup.h"

namespace shoal::frontend {
namespace {

using namespace wire::from_server;

// PostgreSQL's own limits, which hold until the client has logged in.
constexpr std::size_t kLargestStartup = 10'000;
constexpr std::size_t kLargestSaslMessage = 1028;

class Login {
 public:
  Login(Worker& worker, executor::Client& client, backend::Borrower& borrower)
      : worker_(worker),
        shared_(worker.shared()),
        client_(client),
        stream_(client.stream()),
        borrower_(borrower),
        deadline_(borrower.signal, worker.config().login_timeout) {}

  Task<Visit> run(const Arrival& arrival) {
    auto startup = co_await negotiate();
    if (!startup) co_return cancel_key_;
    if (arrival.took_last_descriptor) throw out_of_descriptors();
    const auto pass = startup->settings.extract(std::string(auth::kPassSetting));
    if (!pass || !auth::is_own_pass(pass.mapped())) {
      check_origin(worker_.config(), startup->user, net::peer_of(stream_.socket()),
                   stream_.encrypted());
    }
    const catalog::Login login = co_await find_login(startup->user);
    const auto keys = co_await authenticate(startup->user, login);
    check_admission(*startup, login);
    for (const auto& [name, value] : startup->settings) backend::refuse_reserved_setting(name);
    auto attendance = shared_.attendance.enter(startup->user, startup->database, login);
    auto& account = worker_.cluster().log_in(startup->user, login, keys);
    auto greeting =
        co_await account.greet(borrower_, {startup->settings.begin(), startup->settings.end()});
    co_return Welcome{&account, std::move(greeting), std::move(attendance)};
  }

 private:
  // A role that this router does not know waits for home.
  Task<catalog::Login> find_login(const std::string& role) {
    catalog::Login login;
    for (backend::Outage outage(worker_.cluster(), borrower_, kHomeShard);;) {
      auto failure = co_await failure_of(worker_.cluster().loop().offload(
          [&] { login = shared_.control.find_login(role); }, net::Loop::Lane::login));
      if (!failure) co_return login;
      co_await outage.pause_after(*failure);
      if (co_await failure_of(outage.await_end())) throw std::move(*failure);
    }
  }

  Task<> more_input() {
    while (!stream_.fill()) {
      if (!stream_.end_reason().empty()) throw Error("08006", stream_.end_reason());
      if (deadline_.rung()) throw Error("57014", "canceling authentication due to timeout");
      borrower_.throw_if_interrupted();
      co_await borrower_.signal.wait();
    }
  }

  Task<std::string> read_packet() {
    while (stream_.input().size() < 4) co_await more_input();
    const std::size_t length = wire::Reader(stream_.input()).int32();
    if (length < 8 || length > kLargestStartup)
      throw Error("08P01", "invalid length of startup packet");
    while (stream_.input().size() < length) co_await more_input();
    std::string packet(stream_.input().substr(4, length - 4));
    stream_.consume(length);
    co_return packet;
  }

  Task<std::optional<wire::Startup>> negotiate() {
    for (bool asked_tls = false, asked_gss = false;;) {
      const auto packet = co_await read_packet();
      wire::Reader reader(packet);
      const auto code = reader.int32();
      if (code == wire::kCancelRequest) {
        cancel_key_ = {reader.int32(), reader.int32()};
        co_return std::nullopt;
      }
      if (code == wire::kSslRequest && !std::exchange(asked_tls, true)) {
        stream_.output() += worker_.tls() ? 'S' : 'N';
        if (worker_.tls()) co_await stream_.start_tls(worker_.tls()->accept(), deadline_);
      } else if (code == wire::kGssRequest && !std::exchange(asked_gss, true)) {
        stream_.output() += 'N';
      } else {
        co_return read_startup(code, reader.rest());
      }
      stream_.flush();
    }
  }

  wire::Startup read_startup(std::uint32_t version, std::string_view parameters) {
    if (version >> 16 != 3) {
      throw Error("0A000",
                  fmt::format("unsupported frontend protocol {}.{}: server supports 3.0 to 3.0",
                              version >> 16, version & 0xffff));
    }
    auto startup = wire::read_startup(parameters);
    if (version != wire::kVersion3 || !startup.protocol_options.empty()) {
      wire::Writer writer(stream_.output(), kNegotiateVersion);
      writer.int32(wire::kVersion3).int32(startup.protocol_options.size());
      for (const auto& option : startup.protocol_options) writer.string(option);
    }
    return startup;
  }

  Task<std::string> ask(std::uint32_t code, std::string_view data) {
    wire::Writer(stream_.output(), kAuthentication).int32(code).bytes(data);
    stream_.flush();
    std::optional<wire::Message> answer;
    while (!(answer = wire::peek(stream_.input(), kLargestSaslMessage))) co_await more_input();
    if (answer->type() != wire::from_client::kPassword) {
      throw Error("08P01",
                  fmt::format("expected SASL response, got message type {}", int{answer->type()}));
    }
    client_.consume(*answer);
    co_return std::string(answer->body());
  }

  Task<auth::ScramKeys> authenticate(const std::string& role, const catalog::Login& login) {
    auth::ScramServer scram(role, login.verifier, shared_.control.secret(),
                            stream_.channel_binding());
    const auto first = co_await ask(wire::kSasl, scram.mechanisms());
    wire::Reader reader(first);
    const auto mechanism = reader.string();
    const auto proof =
        co_await ask(wire::kSaslContinue, scram.challenge(mechanism, reader.value().value_or("")));
    const auto signature = scram.verify(proof);
    wire::Writer(stream_.output(), kAuthentication).int32(wire::kSaslFinal).bytes(signature);
    wire::Writer(stream_.output(), kAuthentication).int32(wire::kAuthenticated);
    co_return scram.keys();
  }

  // A pooled connection would let the client past the checks that a new one gets.
  void check_admission(const wire::Startup& startup, const catalog::Login& login) const {
    const auto& database = worker_.cluster().catalog()->database;
    if (!login.can_login) {
      throw Error("28000", fmt::format("role \"{}\" is not permitted to log in", startup.user));
    }
    if (startup.database != database) {
      throw Error("3D000", fmt::format("database \"{}\" does not exist", startup.database))
          .hint(fmt::format("This cluster serves the database \"{}\".", database));
    }
    if (!login.can_connect) {
      throw Error("42501", fmt::format("permission denied for database \"{}\"", database))
          .detail("User does not have CONNECT privilege.");
    }
  }

  Worker& worker_;
  Shared& shared_;
  executor::Client& client_;
  net::Stream& stream_;
  backend::Borrower& borrower_;
  net::Alarm deadline_;
  CancelKey cancel_key_;
};

}  // namespace

Task<Visit> log_in(Worker& worker, executor::Client& client, backend::Borrower& borrower,
                   const Arrival& arrival) {
  co_return co_await Login(worker, client, borrower).run(arrival);
}

}  // namespace shoal::frontend
