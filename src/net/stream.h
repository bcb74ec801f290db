#pragma once

#include <string>
#include <string_view>

#include "net/loop.h"
#include "net/socket.h"
#include "net/tls.h"

struct uv_poll_s;

namespace shoal::net {

// A socket, plain or TLS, with buffers. Nothing is read until the owner asks, so a peer that sends
// too fast is held back by the kernel; an owner that writes must wait while `congested`.
class Stream {
 public:
  Stream(Loop& loop, Socket socket);
  Stream(const Stream&) = delete;
  ~Stream();

  // `signal`, which may be null, hears when input can be read and when congestion ends.
  void watch(Signal* signal) { signal_ = signal; }
  // Throws 08006 on a failure, and when `deadline` rings.
  Task<> start_tls(TlsSession session, const Alarm& deadline);
  bool encrypted() const { return tls_ != nullptr; }
  std::string channel_binding() const { return tls_ ? net::channel_binding(tls_.get()) : ""; }
  const Socket& socket() const { return socket_; }

  // Views of the input stay valid, consumed or not, until `fill` or `release_memory`.
  std::string_view input() const { return std::string_view(input_).substr(consumed_); }
  void consume(std::size_t count) { consumed_ += count; }
  // Reads what has arrived, and says whether anything had.
  bool fill() { return readable_ && read(); }
  // Input has ended, for this reason; empty until then.
  const std::string& end_reason() const { return end_reason_; }

  std::string& output() { return output_; }
  // Sends the output at the end of this turn.
  void flush();
  bool congested() const { return output_.size() - sent_ > kHighWater; }
  bool flushed() const { return output_.empty(); }
  // The peer is gone, and output is thrown away.
  bool write_failed() const { return write_failed_; }

  // Frees large buffers that hold nothing.
  void release_memory();

 private:
  friend class Loop;
  static constexpr std::size_t kHighWater = 128 * 1024;

  bool read();
  void flush_turn();
  void write();
  // As recv and send, but 0 is "later" and -1 is the end.
  long receive(char* to, std::size_t size);
  long transmit(std::string_view bytes);
  void on_ready(int status, int events);
  void want(int event, bool wanted);

  Loop& loop_;
  Socket socket_;
  uv_poll_s* poll_;
  Signal* signal_ = nullptr;
  TlsSession tls_;
  std::string input_, output_, end_reason_;
  std::size_t consumed_ = 0, sent_ = 0;
  int wanted_ = 0;
  bool readable_ = false, flush_due_ = false, write_failed_ = false;
};

}  // namespace shoal::net
