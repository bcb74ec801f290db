#pragma once

#include <memory>
#include <string>

#include "base/tls_options.h"

struct ssl_ctx_st;
struct ssl_st;

namespace shoal::net {

struct FreeTls {
  void operator()(ssl_st* session) const;
};
using TlsSession = std::unique_ptr<ssl_st, FreeTls>;

// Certificates and rules for one side of TLS. Threads may share it.
class TlsContext {
 public:
  static TlsContext server(const std::string& certificate, const std::string& key);
  // Checks the server's certificate if there is a root.
  static TlsContext client(const TlsOptions& options);

  TlsSession accept() const;
  TlsSession connect(const std::string& host, bool check_host) const;

 private:
  TlsContext();
  void use_certificate(const std::string& certificate, const std::string& key,
                       std::string key_password = "");
  void trust(const TlsOptions& options);

  std::shared_ptr<ssl_ctx_st> context_;
  bool sends_name_ = true;
};

// The tls-server-end-point channel binding; empty if the certificate has none.
std::string channel_binding(ssl_st* session);

// Why OpenSSL's last call on this thread failed.
std::string tls_failure();

}  // namespace shoal::net
