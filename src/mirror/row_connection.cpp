#include "mirror/row_connection.h"

namespace shoal::mirror {

// Not every text can be converted to UTF-8 and back.
const char* const kRowSettings = R"(
    SELECT set_config(name, setting, false) FROM (VALUES
      ('client_encoding', getdatabaseencoding()::text), ('DateStyle', 'ISO'), ('TimeZone', 'UTC'),
      ('IntervalStyle', 'postgres'), ('extra_float_digits', '3'), ('lc_monetary', 'C'),
      ('bytea_output', 'hex'), ('xmloption', 'content'), ('array_nulls', 'on'),
      ('row_security', 'off'), ('lock_timeout', '0')) AS fixed (name, setting))";

namespace {

Connection find_or_open(const Crew& crew, ShardId shard) {
  while (std::optional<Connection> idle = crew.idle()->take(shard)) {
    idle->set_limits(kNoTimeout, crew.stop());
    try {
      idle->run(kRowSettings);
      return std::move(*idle);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): its server may have restarted
    }
  }
  Connection opened = crew.connect(shard);
  opened.run(kRowSettings);
  return opened;
}

}  // namespace

RowConnection::RowConnection(const Crew& crew, ShardId shard)
    : Connection(find_or_open(crew, shard)), idle_(crew.idle()), shard_(shard) {}

RowConnection::~RowConnection() {
  if (is_idle()) idle_->add(shard_, std::move(*this));
}

std::string safe_reading(Connection& shard, const std::string& table,
                         const std::optional<std::string>& columns, const std::string& query) {
  return shard.value("SELECT shoal.reading($1, nullif($2, ''), $3)",
                     {table, columns.value_or(""), query});
}

}  // namespace shoal::mirror
