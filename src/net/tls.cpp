#include "net/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <cstring>

#include "base/error.h"
#include "base/text.h"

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
}

void TlsContext::use_certificate(const std::string& certificate, const std::string& key,
                                 std::string key_password) {
  SSL_CTX* context = context_.get();
  // Even an empty password keeps OpenSSL from prompting on the terminal.
  SSL_CTX_set_default_passwd_cb_userdata(context, key_password.data());
  check_loaded(SSL_CTX_use_certificate_chain_file(context, certificate.c_str()), "certificate",
               certificate);
  check_loaded(SSL_CTX_use_PrivateKey_file(context, key.c_str(), SSL_FILETYPE_PEM), "key", key);
  SSL_CTX_set_default_passwd_cb_userdata(context, nullptr);
  check_loaded(SSL_CTX_check_private_key(context), "key", key);
}

TlsContext TlsContext::server(const std::string& certificate, const std::string& key) {
  TlsContext tls;
  tls.use_certificate(certificate, key);
  return tls;
}

void TlsContext::trust(const TlsOptions& options) {
  SSL_CTX* context = context_.get();
  check_loaded(options.root == "system" ? SSL_CTX_set_default_verify_paths(context)
                                        : SSL_CTX_load_verify_file(context, options.root.c_str()),
               "root", options.root);
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER, nullptr);
  X509_STORE* store = SSL_CTX_get_cert_store(context);
  for (const auto& [path, load] : {std::pair(options.revoked, &X509_STORE_load_file),
                                   std::pair(options.revoked_folder, &X509_STORE_load_path)}) {
    if (path.empty()) continue;
    check_loaded(load(store, path.c_str()), "revocation list", path);
    X509_STORE_set_flags(store, X509_V_FLAG_CRL_CHECK | X509_V_FLAG_CRL_CHECK_ALL);
  }
}

TlsContext TlsContext::client(const TlsOptions& options) {
  TlsContext tls;
  SSL_CTX* context = tls.context_.get();
  tls.sends_name_ = options.sends_name;
  if (lowercase(options.least_version) == "tlsv1.3")
    SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION);
  if (!options.most_version.empty() && lowercase(options.most_version) != "tlsv1.3")
    SSL_CTX_set_max_proto_version(context, TLS1_2_VERSION);
  if (!options.certificate.empty())
    tls.use_certificate(options.certificate, options.key, options.key_password);
  if (!options.root.empty()) tls.trust(options);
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
  if (!is_address && sends_name_) SSL_set_tlsext_host_name(session.get(), host.c_str());
  SSL_set_hostflags(session.get(), X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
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
