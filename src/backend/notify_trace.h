#pragma once

#include <string>
#include <string_view>

#include "base/error.h"

namespace shoal::backend {

// Learns whether a transaction has used NOTIFY, which PostgreSQL shows only in a debug message.
class NotifyTrace {
 public:
  // Turns such messages on until the transaction ends, unless the client has asked for them itself.
  static constexpr std::string_view kStart = R"(DO $$
DECLARE
  level pg_catalog.text := pg_catalog.current_setting('client_min_messages');
BEGIN
  IF level IN ('notice', 'warning', 'error') THEN
    RAISE INFO USING ERRCODE = 'SH0N1', MESSAGE = level;
    SET LOCAL client_min_messages = debug1;
    SET LOCAL trace_notify = on;
  END IF;
END $$)";

  // True for a notice that the client would not have had without the trace.
  bool absorb(const Error& notice) {
    if (notice.sqlstate() == "SH0N1") {
      level_ = notice.get('M');
      return true;
    }
    if (level_.empty()) return false;
    notified |= notice.get('R') == "Async_Notify";
    const std::string_view severity = notice.get('V');
    return severity == "DEBUG" || severity == "LOG" ||
           (severity == "NOTICE" && level_ != "notice") ||
           (severity == "WARNING" && level_ == "error");
  }

  bool notified = false;

 private:
  std::string level_;  // The client's own.
};

}  // namespace shoal::backend
