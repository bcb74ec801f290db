#include "http/exchange.h"

#include <fmt/core.h>

#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>

#include "base/text.h"

namespace shoal::http {
namespace {

namespace beast = boost::beast::http;
using Parser = beast::request_parser<beast::string_body>;

constexpr std::size_t kLargestHead = 16 << 10;
constexpr std::size_t kLargestBody = 64 << 10;

constexpr std::string_view kCommonHeaders =
    "Cache-Control: no-store\r\n"
    "Content-Security-Policy: default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'\r\n"
    "Cross-Origin-Resource-Policy: same-origin\r\n"
    "Referrer-Policy: same-origin\r\n"
    "X-Content-Type-Options: nosniff\r\n";

Refusal too_large(unsigned status) {
  return {status, Error("54000", "the request is too large")
                      .detail("Its headers may have 16 kB, and its body 64 kB.")};
}

Request request_of(Parser::value_type message) {
  const std::string_view target = message.target();
  Request request{.method = message.method() == beast::verb::head
                                ? "GET"
                                : std::string(message.method_string()),
                  .path = std::string(target.substr(0, target.find('?'))),
                  .body = std::move(message.body())};
  for (const auto& field : message) {
    std::string& value = request.headers[lowercase(field.name_string())];
    value.append(value.empty() ? "" : "; ").append(field.value());
  }
  return request;
}

}  // namespace

Task<std::optional<Request>> Exchange::read() {
  const net::Alarm deadline(signal_, kTimeLimit);
  was_read_whole_ = keeps_alive_ = false;
  wants_body_ = true;
  Parser parser;
  parser.header_limit(kLargestHead);
  parser.body_limit(kLargestBody);
  // The parser's own limits leave out what frames the chunks of a body.
  for (std::size_t taken = 0; !parser.is_done();) {
    const std::string_view input = stream_.input();
    boost::beast::error_code failure = beast::error::need_more;
    std::size_t count = 0;
    if (!input.empty()) count = parser.put(boost::asio::buffer(input), failure);
    stream_.consume(count);
    taken += count;
    const bool needs_more = failure == beast::error::need_more;
    if (failure == beast::error::header_limit) throw too_large(431);
    if (failure == beast::error::body_limit ||
        taken + (needs_more ? stream_.input().size() : 0) > 2 * kLargestBody) {
      throw too_large(413);
    }
    if (failure && !needs_more)
      throw Refusal(400, Error("08P01", "the request is not valid HTTP: " + failure.message()));
    if (deadline.rung() && parser.got_some())
      throw Refusal(408, Error("57014", "the request did not arrive within 10 s"));
    if (!needs_more || stream_.fill()) continue;
    if (deadline.rung() || !stream_.end_reason().empty()) co_return std::nullopt;
    co_await signal_.wait();
  }
  was_read_whole_ = true;
  keeps_alive_ = parser.get().version() >= 11 && parser.keep_alive();
  wants_body_ = parser.get().method() != beast::verb::head;
  co_return request_of(parser.release());
}

Task<bool> Exchange::write(Response response) {
  std::string& output = stream_.output();
  const std::string_view reason = beast::obsolete_reason(beast::int_to_status(response.status));
  output +=
      fmt::format("HTTP/1.1 {} {}\r\nContent-Type: {}\r\nContent-Length: {}\r\n{}", response.status,
                  reason, response.type, response.body.size(), kCommonHeaders);
  if (!response.cookie.empty()) output += "Set-Cookie: " + response.cookie + "\r\n";
  output += keeps_alive_ ? "\r\n" : "Connection: close\r\n\r\n";
  if (wants_body_) output += response.body;
  stream_.flush();
  // A stream tells that its output has gone only if that had to wait, so let it try first.
  for (const net::Alarm next_turn(signal_, {}); !next_turn.rung();) co_await signal_.wait();
  for (const net::Alarm deadline(signal_, kTimeLimit); !stream_.flushed();) {
    if (deadline.rung()) co_return false;
    co_await signal_.wait();
  }
  if (!was_read_whole_) co_await discard_input();
  co_return keeps_alive_ && !stream_.write_failed();
}

// Closing with input unread resets the connection, and the peer would miss the refusal.
Task<> Exchange::discard_input() {
  for (const net::Alarm enough(signal_, std::chrono::seconds(1)); !enough.rung();) {
    stream_.fill();
    stream_.consume(stream_.input().size());
    if (!stream_.end_reason().empty()) break;
    co_await signal_.wait();
  }
}

}  // namespace shoal::http
