#pragma once

#include <exception>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace shoal {

// The one error mechanism: PostgreSQL's error fields, thrown. Whoever catches it can show it to a
// client or an operator as it is.
class Error : public std::exception {
 public:
  // Keyed by the protocol's field codes: 'C' is the SQLSTATE, 'M' the message, and so on.
  using Fields = std::vector<std::pair<char, std::string>>;

  Error(std::string_view sqlstate, std::string message);
  explicit Error(Fields fields) : fields_(std::move(fields)) {}

  Error detail(std::string text) && { return std::move(set('D', std::move(text))); }
  Error hint(std::string text) && { return std::move(set('H', std::move(text))); }
  // A fatal error ends the client's session.
  Error fatal() && { return std::move(severity("FATAL")); }
  bool is_fatal() const { return get('V') == "FATAL" || get('V') == "PANIC"; }

  Error& severity(const std::string& level) { return set('S', level).set('V', level); }
  Error& set(char code, std::string value);
  void erase(char code);
  // Empty when the field is absent.
  std::string_view get(char code) const;
  std::string_view sqlstate() const { return get('C'); }
  const Fields& fields() const { return fields_; }
  const char* what() const noexcept override;

 private:
  Fields fields_;
};

// SQLSTATE 0A000: something that one server can do and Shoal cannot. The hint gives a way out.
Error unsupported(std::string message, std::string hint);

}  // namespace shoal
