#include "net/stream.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <uv.h>

#include <cstring>

namespace shoal::net {
namespace {

constexpr std::size_t kReadSize = 64 * 1024;
constexpr std::size_t kKeptCapacity = 2048;

bool must_wait(int tls_error) {
  return tls_error == SSL_ERROR_WANT_READ || tls_error == SSL_ERROR_WANT_WRITE;
}

}  // namespace

Stream::Stream(Loop& loop, Socket socket)
    : loop_(loop), socket_(std::move(socket)), poll_(new uv_poll_t) {
  // A failed stream is one whose input has ended, which every owner must expect.
  if (const int status = uv_poll_init(loop.native(), poll_, socket_.descriptor()); status != 0) {
    delete std::exchange(poll_, nullptr);
    end_reason_ = uv_strerror(status);
    write_failed_ = true;
    return;
  }
  poll_->data = this;
  want(UV_READABLE, true);
}

Stream::~Stream() {
  signal_ = nullptr;
  if (flush_due_) {
    std::erase(loop_.unflushed_, this);
    write();
  }
  if (tls_ && !write_failed_ && end_reason_.empty()) {
    SSL_shutdown(tls_.get());
    ERR_clear_error();
  }
  if (poll_ == nullptr) return;
  uv_close(reinterpret_cast<uv_handle_t*>(poll_),
           [](uv_handle_t* handle) { delete reinterpret_cast<uv_poll_t*>(handle); });
}

void Stream::want(int event, bool wanted) {
  const int events = wanted ? wanted_ | event : wanted_ & ~event;
  if (events == std::exchange(wanted_, events) || poll_ == nullptr) return;
  uv_poll_start(poll_, events, [](uv_poll_t* poll, int status, int ready) {
    static_cast<Stream*>(poll->data)->on_ready(status, ready);
  });
}

void Stream::on_ready(int status, int events) {
  if (status < 0) wanted_ = 0;  // libuv has stopped watching; reading will find the cause.
  if (status < 0 || (events & UV_READABLE) != 0) {
    // Told twice: the owner is busy, so stop listening until it reads.
    if (readable_) want(UV_READABLE, false);
    readable_ = true;
    if (signal_ != nullptr) signal_->notify();
  }
  if (status < 0 || (events & UV_WRITABLE) != 0) write();
}

Task<> Stream::start_tls(TlsSession session, const Alarm& deadline) {
  write();  // The one-byte answer to a request for TLS.
  // Bytes that came before the handshake could have been put there by anyone.
  if (!input().empty()) throw Error("08P01", "received unencrypted data after SSL request");
  tls_ = std::move(session);
  SSL_set_fd(tls_.get(), socket_.descriptor());
  for (int status = 0; (status = SSL_do_handshake(tls_.get())) != 1;) {
    const int error = SSL_get_error(tls_.get(), status);
    if (!must_wait(error) || deadline.rung()) {
      write_failed_ = true;
      throw Error("08006",
                  "TLS handshake failed: " + (deadline.rung() ? "timeout" : tls_failure()));
    }
    readable_ = false;
    want(UV_READABLE, true);
    want(UV_WRITABLE, error == SSL_ERROR_WANT_WRITE);
    co_await signal_->wait();
  }
  readable_ = true;  // OpenSSL may have read ahead.
}

long Stream::receive(char* to, std::size_t size) {
  if (tls_) {
    ERR_clear_error();  // SSL_get_error would blame this call for what any other has left.
    const int count = SSL_read(tls_.get(), to, static_cast<int>(size));
    if (count > 0) return count;
    if (must_wait(SSL_get_error(tls_.get(), count))) return 0;
    end_reason_ = tls_failure();
    return -1;
  }
  const auto count = recv(socket_.descriptor(), to, size, 0);
  if (count > 0) return count;
  if (count < 0 && (errno == EAGAIN || errno == EINTR)) return 0;
  if (end_reason_.empty())
    end_reason_ = count < 0 ? std::strerror(errno) : "the connection was closed";
  return -1;
}

bool Stream::read() {
  static thread_local char scratch[kReadSize];
  readable_ = false;
  input_.erase(0, std::exchange(consumed_, 0));
  const std::size_t before = input_.size();
  long count = 0;
  while ((count = receive(scratch, sizeof scratch)) > 0) {
    input_.append(scratch, count);
    if (!tls_ || SSL_has_pending(tls_.get()) == 0) break;
    if (input_.size() - before >= kReadSize) {
      readable_ = true;  // The kernel will not tell of what OpenSSL holds.
      break;
    }
  }
  want(UV_READABLE, count >= 0);
  return input_.size() > before;
}

void Stream::flush() {
  if (!std::exchange(flush_due_, true)) loop_.unflushed_.push_back(this);
}

void Stream::flush_turn() {
  flush_due_ = false;
  if ((wanted_ & UV_WRITABLE) == 0) write();
}

long Stream::transmit(std::string_view bytes) {
  if (tls_) {
    ERR_clear_error();
    std::size_t count = 0;
    if (SSL_write_ex(tls_.get(), bytes.begin(), bytes.size(), &count) == 1) {
      return static_cast<long>(count);
    }
    if (must_wait(SSL_get_error(tls_.get(), 0))) return 0;
    ERR_clear_error();
    return -1;
  }
  const auto count = send(socket_.descriptor(), bytes.begin(), bytes.size(), MSG_NOSIGNAL);
  if (count >= 0) return count;
  if (errno == EAGAIN || errno == EINTR) return 0;
  if (errno == ECONNREFUSED) end_reason_ = std::strerror(errno);  // Reading would not see it again.
  return -1;
}

void Stream::write() {
  const bool awaited = congested() || (wanted_ & UV_WRITABLE) != 0;
  while (sent_ < output_.size() && !write_failed_) {
    const long count = transmit(std::string_view(output_).substr(sent_));
    if (count == 0) break;
    write_failed_ = count < 0;
    if (count > 0) sent_ += count;
  }
  if (write_failed_) sent_ = output_.size();
  if (sent_ >= output_.size() / 2) output_.erase(0, std::exchange(sent_, 0));
  want(UV_WRITABLE, !output_.empty());
  if (awaited && output_.empty() && output_.capacity() > 4 * kHighWater)
    std::string().swap(output_);
  if (signal_ != nullptr && (awaited || write_failed_)) signal_->notify();
}

void Stream::release_memory() {
  if (input().empty() && input_.capacity() > kKeptCapacity) {
    std::string().swap(input_);
    consumed_ = 0;
  }
  if (output_.empty() && output_.capacity() > kKeptCapacity) std::string().swap(output_);
}

}  // namespace shoal::net
