#include "net/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <cstring>

#include "base/error.h"

namespace shoal::net {
namespace {

void check_loaded(int status, const std::string& what, const std::string& path) {
  if (status == 1) return;
  throw Error("F0000", "could not load TLS " + what + " \"" + path + "\": " + tls_failure());
}

}  // namespace

void FreeTls::operator()(SSL* session) const {
  SSL_free(session);
}

TlsContext::TlsContext() : context_(SSL_CTX_new(TLS_method()), SSL_CTX_free) {
  SSL_CTX* context = context_.get();
  SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
  SSL_CTX_set_options(context, SSL_OP_NO_TICKET | SSL_OP_NO_RENEGOTIATION);
  SSL_CTX_set_num_tickets(context, 0);
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                                SSL_MODE_RELEASE_BUFFERS);
  SSL_CTX_set_read_ahead(context, 1);
  // As PostgreSQL's. libpq may read only this much of a record, and then wait for the socket.
  SSL_CTX_set_max_send_fragment(context, 8192);
  // An encrypted key fails to load, rather than prompting on the terminal.
  SSL_CTX_set_default_passwd_cb(context, [](char*, int, int, void*) { return 0; });
}

void TlsContext::use_certificate(const std::string& certificate, const std::string& key) {
  SSL_CTX* context = context_.get();
  check_loaded(SSL_CTX_use_certificate_chain_file(context, certificate.c_str()), "certificate",
               certificate);
  check_loaded(SSL_CTX_use_PrivateKey_file(context, key.c_str(), SSL_FILETYPE_PEM), "key", key);
  check_loaded(SSL_CTX_check_private_key(context), "key", key);
}

TlsContext TlsContext::server(const std::string& certificate, const std::string& key) {
  TlsContext tls;
  tls.use_certificate(certificate, key);
  return tls;
}

TlsContext TlsContext::client(const std::string& root, const std::string& certificate,
                              const std::string& key) {
  TlsContext tls;
  if (!certificate.empty()) tls.use_certificate(certificate, key);
  if (!root.empty()) {
    check_loaded(SSL_CTX_load_verify_file(tls.context_.get(), root.c_str()), "root", root);
    SSL_CTX_set_verify(tls.context_.get(), SSL_VERIFY_PEER, nullptr);
  }
  return tls;
}

TlsSession TlsContext::accept() const {
  TlsSession session(SSL_new(context_.get()));
  SSL_set_accept_state(session.get());
  return session;
}

TlsSession TlsContext::connect(const std::string& host, bool check_host) const {
  TlsSession session(SSL_new(context_.get()));
  SSL_set_connect_state(session.get());
  const bool is_address =
      host.find(':') != std::string::npos || host.find_first_not_of("0123456789.") == host.npos;
  if (!is_address) SSL_set_tlsext_host_name(session.get(), host.c_str());
  if (check_host && (host.empty() || SSL_set1_host(session.get(), host.c_str()) != 1)) {
    throw Error("08001", "sslmode=verify-full needs a host name to verify");
  }
  return session;
}

std::string channel_binding(SSL* session) {
  X509* certificate = SSL_is_server(session) != 0 ? SSL_get_certificate(session)
                                                  : SSL_get0_peer_certificate(session);
  int digest = NID_undef;
  if (certificate != nullptr)
    X509_get_signature_info(certificate, &digest, nullptr, nullptr, nullptr);
  if (digest == NID_md5 || digest == NID_sha1) digest = NID_sha256;  // RFC 5929, section 4.1.
  const EVP_MD* algorithm = EVP_get_digestbynid(digest);
  unsigned char hash[EVP_MAX_MD_SIZE];
  unsigned size = 0;
  if (algorithm == nullptr || X509_digest(certificate, algorithm, hash, &size) != 1) return "";
  return {hash, hash + size};
}

std::string tls_failure() {
  const auto code = ERR_get_error();
  ERR_clear_error();
  if (ERR_SYSTEM_ERROR(code)) return std::strerror(ERR_GET_REASON(code));
  const char* reason = ERR_reason_error_string(code);
  return reason != nullptr ? reason : "the connection was closed";
}

}  // namespace shoal::net
