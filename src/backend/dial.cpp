#include "backend/dial.h"

#include "wire/protocol.h"

namespace shoal::backend {
namespace {

using namespace std::chrono_literals;
using namespace wire::from_server;

constexpr auto kConnectTimeout = 10s;
constexpr auto kCancelTimeout = 2s;
constexpr std::size_t kLargestLoginMessage = 64 * 1024;

// One attempt to log in at one address.
class Handshake {
 public:
  Handshake(net::Signal& signal, const net::Address& address,
            net::Clock::duration timeout = kConnectTimeout)
      : signal_(signal), deadline_(signal, timeout) {
    link_.address.plain = address;
    link_.stream = std::make_unique<net::Stream>(signal.loop(), net::Socket::connect(address));
    stream().watch(&signal);
  }

  void end_with(const std::shared_ptr<catalog::Tenure>& tenure) {
    link_.tenure = catalog::Tenure::bind(tenure, stream().socket().descriptor());
  }

  Task<> negotiate_tls(const Target& target) {
    wire::Writer(stream().output(), 0).int32(wire::kSslRequest);
    stream().flush();
    while (stream().input().empty()) co_await more_input();
    const char answer = stream().input()[0];
    stream().consume(1);
    const auto& mode = target.endpoint.ssl_mode;
    if (answer == 'S') {
      co_await stream().start_tls(target.tls->connect(target.endpoint.host, mode == "verify-full"),
                                  deadline_);
      link_.address.secure = std::make_shared<Target>(target);
    } else if (answer != 'N') {
      throw Error("08001", "the server refused the connection");
    } else if (mode != "prefer" && mode != "allow") {
      throw Error("08001", "the server does not support TLS, but sslmode=" + mode + " requires it");
    }
  }

  Task<Link> log_in(const Target& target, const std::string& role, const auth::ScramKeys& keys) {
    link_.role = role;
    wire::Writer(stream().output(), 0)
        .int32(wire::kVersion3)
        .string("user")
        .string(role)
        .string("database")
        .string(target.endpoint.database)
        .string("log_parameter_max_length_on_error")  // See shoal.require_router.
        .string("0")
        .byte(0);
    stream().flush();
    for (;;) {
      const auto message = wire::peek(stream().input(), kLargestLoginMessage);
      if (!message) {
        co_await more_input();
        continue;
      }
      stream().consume(message->whole.size());
      wire::Reader reader(message->body());
      if (message->type() == kError) throw wire::read_error(message->body());
      if (message->type() == kAuthentication) authenticate(reader, target.endpoint, keys);
      if (message->type() == kBackendKey) link_.cancel_key = message->body();
      if (message->type() == kParameterStatus) {
        const std::string name(reader.string());
        link_.parameters[name] = reader.string();
      }
      if (message->type() != kReady) continue;
      if (scram_ || (!is_proved_ && (target.endpoint.requires_scram ||
                                     target.endpoint.channel_binding == "require"))) {
        throw Error("08P01", "the server did not prove that it knows the password");
      }
      co_return std::move(link_);
    }
  }

  // The key is as well protected as it was when the server gave it.
  Task<> cancel(const Target* secure, std::string_view key) {
    if (secure != nullptr) co_await negotiate_tls(*secure);
    if (secure != nullptr && !stream().encrypted()) co_return;
    wire::Writer(stream().output(), 0).int32(wire::kCancelRequest).bytes(key);
    stream().flush();
    co_await more_input();  // The server answers by closing.
  }

 private:
  net::Stream& stream() { return *link_.stream; }

  Task<> more_input() {
    while (!stream().fill()) {
      if (!stream().end_reason().empty()) throw Error("08001", stream().end_reason());
      if (deadline_.rung()) throw Error("08001", "timeout expired");
      co_await signal_.wait();
    }
  }

  void authenticate(wire::Reader& reader, const catalog::Endpoint& endpoint,
                    const auth::ScramKeys& keys) {
    const auto code = reader.int32();
    if (code == wire::kSasl) {
      const bool binds = endpoint.channel_binding != "disable" &&
                         reader.rest().find("SCRAM-SHA-256-PLUS") != std::string_view::npos;
      const std::string channel = binds ? stream().channel_binding() : "";
      if (channel.empty() && endpoint.channel_binding == "require") {
        throw Error("08001", "the server offers no channel binding, but the URL requires it");
      }
      scram_.emplace(keys, channel);
      const auto first = scram_->first();
      wire::Writer(stream().output(), wire::from_client::kPassword)
          .string(scram_->mechanism())
          .value(first);
    } else if (code == wire::kSaslContinue && scram_) {
      wire::write(stream().output(), wire::from_client::kPassword, scram_->prove(reader.rest()));
    } else if (code == wire::kSaslFinal && scram_) {
      scram_->check(reader.rest());
      scram_.reset();
      is_proved_ = true;
    } else if (code != wire::kAuthenticated) {
      throw Error("28000", "the server asks for a kind of authentication that Shoal cannot give")
          .hint("Use scram-sha-256 for the routers' addresses in the shard's pg_hba.conf.");
    }
    stream().flush();
  }

  net::Signal& signal_;
  net::Alarm deadline_;
  Link link_;
  std::optional<auth::ScramClient> scram_;
  bool is_proved_ = false;
};

}  // namespace

Target::Target(catalog::Endpoint where, std::shared_ptr<catalog::Tenure> its_tenure)
    : endpoint(std::move(where)), tenure(std::move(its_tenure)) {
  if (endpoint.ssl_mode == "disable") return;
  if (endpoint.ssl_mode.starts_with("verify") && endpoint.tls.root.empty()) {
    throw Error("08001", "sslmode=" + endpoint.ssl_mode + " needs a root certificate")
        .hint("Give sslrootcert in the shard's URL.");
  }
  tls = net::TlsContext::client(endpoint.tls);
}

Task<Link> dial(net::Signal& signal, const Target& target, const std::string& role,
                const auth::ScramKeys& keys) {
  const auto& endpoint = target.endpoint;
  std::vector<net::Address> addresses;
  co_await signal.loop().offload([&] {
    addresses =
        net::resolve(endpoint.address.empty() ? endpoint.host : endpoint.address, endpoint.port);
  });
  for (std::size_t i = 0;; ++i) {
    try {
      Handshake handshake(signal, addresses[i]);
      if (target.tenure) handshake.end_with(target.tenure);
      if (target.tls && !addresses[i].is_local_file()) co_await handshake.negotiate_tls(target);
      co_return co_await handshake.log_in(target, role, keys);
    } catch (const Error& error) {
      if (error.sqlstate() != "08001" || i + 1 == addresses.size()) throw;
    }
  }
}

Task<> send_cancel(net::Loop& loop, WayBack way_back, std::string cancel_key,
                   [[maybe_unused]] std::shared_ptr<void> until_done) {
  try {
    net::Signal signal(loop);
    co_await Handshake(signal, way_back.plain, kCancelTimeout)
        .cancel(way_back.secure.get(), cancel_key);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the protocol promises no outcome
  }
}

}  // namespace shoal::backend
