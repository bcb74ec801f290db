#include "http/server.h"

#include <algorithm>
#include <list>
#include <set>
#include <thread>

#include "http/exchange.h"
#include "net/network.h"

namespace shoal::http {
namespace {

constexpr std::size_t kMostConnections = 256;
constexpr std::size_t kMostErrands = 64;
constexpr std::size_t kMostErrandsOfOne = 8;

}  // namespace

class Server::State {
 public:
  State(net::Socket listener, Site site)
      : listener_(std::move(listener)),
        site_(std::move(site)),
        runner_([this] { loop_.run(); }),
        acceptor_([this] { accept_all(); }) {}

  ~State() {
    stopping_.request_stop();
    listener_.shut_down();
    acceptor_.join();
    loop_.post([this] {
      loop_.stop();
      for (const Visitor& visitor : visitors_) visitor.stream.socket().shut_down();
    });
  }

 private:
  struct Visitor {
    net::Stream& stream;
    bool is_waited_for = true;  // And so may be sent away.
  };

  void accept_all() {
    while (!stopping_.stop_requested()) {
      auto socket = std::make_shared<net::Socket>(listener_.accept());
      if (*socket) {
        loop_.post([this, socket] { loop_.spawn(serve(std::move(*socket))); });
      } else if (!stopping_.stop_requested()) {
        std::this_thread::sleep_for(std::chrono::milliseconds(100));
      }
    }
  }

  // Peers that send nothing must not keep a health check out.
  void make_room() {
    if (visitors_.size() < kMostConnections) return;
    const auto oldest = std::ranges::find_if(visitors_, &Visitor::is_waited_for);
    if (oldest == visitors_.end()) return;
    oldest->is_waited_for = false;
    oldest->stream.socket().shut_down();
  }

  Task<> serve(net::Socket socket) {
    make_room();
    net::Signal signal(loop_);
    net::Stream stream(loop_, std::move(socket));
    stream.watch(&signal);
    const auto visitor = visitors_.insert(visitors_.end(), {stream});
    co_await failure_of(converse(*visitor, signal));
    visitors_.erase(visitor);
  }

  Task<> converse(Visitor& visitor, net::Signal& signal) {
    net::Stream& stream = visitor.stream;
    const net::Address peer = net::peer_of(stream.socket());
    if (const auto tls = site_.tls()) {
      const net::Alarm deadline(signal, kTimeLimit);
      co_await stream.start_tls(tls->accept(), deadline);
    }
    Exchange exchange(stream, signal);
    for (bool goes_on = true; goes_on;) {
      Response response;
      try {
        auto request = co_await exchange.read();
        if (!request) co_return;
        request->peer = peer;
        request->is_encrypted = stream.encrypted();
        visitor.is_waited_for = false;
        Reply reply = site_.reply(*request);
        if (auto* errand = std::get_if<Errand>(&reply)) reply = co_await run(std::move(*errand));
        response = std::get<Response>(std::move(reply));
      } catch (const std::exception&) {
        response = response_to_failure();
      }
      visitor.is_waited_for = true;
      goes_on = co_await exchange.write(std::move(response));
    }
  }

  // Not Loop::offload, whose threads an errand's own login needs.
  Task<Response> run(Errand errand) {
    if (payers_.size() >= kMostErrands || payers_.count(errand.payer) >= kMostErrandsOfOne)
      throw Error("53300", "too many requests are waiting for the database").hint("Try again.");
    Response response;
    net::Signal done(loop_);
    const std::jthread thread([&] {
      try {
        response = errand.run(stopping_.get_token());
      } catch (const std::exception&) {
        response = response_to_failure();
      }
      loop_.post([&done] { done.notify(); });
    });
    const auto entry = payers_.insert(errand.payer);
    co_await done.wait();
    payers_.erase(entry);
    co_return response;
  }

  const net::Socket listener_;
  const Site site_;
  std::stop_source stopping_;
  net::Loop loop_;
  std::list<Visitor> visitors_;  // Oldest first.
  std::multiset<std::string> payers_;
  std::jthread runner_, acceptor_;
};

Server::Server(net::Socket listener, Site site)
    : state_(std::make_unique<State>(std::move(listener), std::move(site))) {}

Server::~Server() = default;

}  // namespace shoal::http
