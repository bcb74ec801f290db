#include "jobs/cleaning.h"

#include "jobs/change.h"

namespace shoal::jobs {
namespace {

struct GivingWay : std::exception {};

// False if it had to give way.
bool delete_garbage(Shards& shards, const Rows& garbage) {
  Connection& home = shards.home();
  Meter meter(std::stoll(home.value("SELECT shoal.cleaning_rate()")), [&] {
    if (!home.holds("SELECT shoal.may_clean()")) throw GivingWay();
  });
  try {
    for (const Row& row : garbage)
      mirror::delete_spare_rows(shards.crew(), shard_in(row[1]), *row[0], *row[2], meter);
  } catch (const GivingWay&) {
    return false;
  }
  return true;
}

}  // namespace

bool clean_up(Shards& shards, Mirrors& mirrors) {
  Connection& home = shards.home();
  if (!home.holds("SELECT shoal.begin_cleaning()")) return false;
  const Rows garbage = home.query("SELECT keyspace, shard, keys FROM shoal.garbage");
  mirrors.tend();
  if (!delete_garbage(shards, garbage)) return true;
  change_catalog(shards, [&](Connection& catalog) {
    for (const Row& row : garbage)
      catalog.query("SELECT shoal.forget_spare($1, $2, $3)", {*row[0], *row[1], *row[2]});
    catalog.query("SELECT shoal.forget_lapsed_waves()");
  });
  change_catalog(shards,
                 [](Connection& catalog) { catalog.query("SELECT shoal.forget_idle_spares()"); });
  home.query("SELECT shoal.end_cleaning()");
  return true;
}

}  // namespace shoal::jobs
