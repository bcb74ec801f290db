#include "jobs/cleaning.h"

#include "jobs/change.h"

namespace shoal::jobs {

void clean_up(Shards& shards, Mirrors& mirrors) {
  Connection& home = shards.home();
  if (!home.holds("SELECT shoal.begin_cleaning()")) return;
  const Rows garbage = home.query("SELECT keyspace, shard, keys FROM shoal.garbage");
  mirrors.tend();
  Meter meter(std::stoll(home.value(R"(
      SELECT coalesce(min(max_rate), 0) FROM shoal.job
      WHERE phase = 'cleaning' OR id IN (SELECT job FROM shoal.move EXCEPT SELECT job FROM shoal.live_move))")));
  for (const Row& row : garbage) {
    delete_spare_rows(shards.crew(), shard_in(row[1]), *row[0], *row[2], meter);
  }
  change_catalog(shards, [&](Connection& catalog) {
    for (const Row& row : garbage)
      catalog.query("SELECT shoal.forget_spare($1, $2, $3)", {*row[0], *row[1], *row[2]});
    catalog.query("SELECT shoal.forget_lapsed_waves()");
  });
  change_catalog(shards, [](Connection& catalog) { catalog.query("SELECT shoal.end_cleaning()"); });
}

}  // namespace shoal::jobs
