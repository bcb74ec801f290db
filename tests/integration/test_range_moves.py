"""Ranges that split and merge while they hold rows."""

from harness.bank import ACCOUNTS, Bank
from harness.jobs import clean_up, finish
from harness.observe import stored_rows
from harness.process import wait_for


class ScannedBank(Bank):
    def add_up(self, client, dice):
        super().add_up(client, dice)
        low, count = dice.randint(1, ACCOUNTS), dice.randint(1, ACCOUNTS)
        for order, wanted in [
            (">= %s ORDER BY id", range(low, ACCOUNTS + 1)),
            ("<= %s ORDER BY id DESC", range(low, 0, -1)),
        ]:
            page = client.execute(
                f"SELECT id FROM accounts WHERE id {order} LIMIT %s", [low, count]
            )
            self.expect([number for (number,) in page], list(wanted[:count]))
        balances = client.execute(f"SELECT balance FROM accounts ORDER BY id LIMIT {ACCOUNTS}")
        self.expect(sum(balance for (balance,) in balances), 0)


def ranges_of(cluster, keyspace):
    return cluster.router.sql(
        "SELECT shard, lower_bound, upper_bound, bounds FROM shoal.placements WHERE keyspace = %s",
        [keyspace],
    )


def test_ranges_move_under_traffic(new_cluster):
    cluster = new_cluster(3)
    router = cluster.router
    router.sql("SELECT shoal.create_keyspace('integer', 'bigint', strategy => 'range')")
    bank = ScannedBank(cluster, [router])
    try:
        bank.await_rounds()
        finish(router, "split('integer', '100', 's1')")
        router.sql("SELECT shoal.move_key('accounts', '350', 's2')")
        finish(router, "split('integer', '300', 's0')")
        bank.await_rounds()
    finally:
        bank.close()
    assert not bank.errors
    apart = ranges_of(cluster, "integer")
    assert apart == [
        ("s0", None, "100", "()"),
        ("s1", "100", "300", "[)"),
        ("s0", "300", "350", "[)"),
        ("s2", "350", "350", "[]"),
        ("s0", "350", None, "()"),
    ]

    merge = finish(router, "merge('integer', '100')")
    assert ranges_of(cluster, "integer") == [("s0", None, "300", "()"), *apart[2:]]
    finish(router, f"revert({merge})")
    assert ranges_of(cluster, "integer") == apart
    # The range that came back is one of its own again, so this takes none of it.
    assert router.value("SELECT shoal.split('integer', '50', 's0')") is None
    bank.check(router)
    clean_up(cluster)
    assert stored_rows(cluster, "SELECT count(*) FROM accounts") == [[(199,)], [(200,)], [(1,)]]


def test_ranges_split_and_merge_by_size(new_cluster):
    cluster = new_cluster(2)
    router = cluster.router
    router.sql(
        """SELECT shoal.create_keyspace('series', 'text, timestamptz', strategy => 'range');
           CREATE TABLE readings (sensor text, at timestamptz, note text);
           SELECT shoal.distribute('readings', 'sensor, at', 'series');
           INSERT INTO readings
           SELECT nullif(n % 3, 0), timestamptz '2024-01-01 00:00Z' + n * interval '1.5 s',
                  md5(n::text)
           FROM generate_series(1, 3000) n"""
    )
    everything = "SELECT * FROM readings ORDER BY sensor, at LIMIT 5000"
    rows = router.sql(everything)

    def await_job_of(kind):
        done = "SELECT id FROM shoal.jobs WHERE kind = %s AND phase = 'done'"
        wait_for(lambda: router.sql(done, [kind]), f"a {kind}", 60)

    router.sql("SELECT shoal.auto_split('series', '100kB', keep => '0')")
    await_job_of("split")
    assert len(ranges_of(cluster, "series")) == 3
    counts = [count for [(count,)] in stored_rows(cluster, "SELECT count(*) FROM readings")]
    assert sum(counts) == 3000 and min(counts) > 900
    assert router.sql(everything) == rows

    router.sql("DELETE FROM readings WHERE note > '1'")
    await_job_of("merge")
    assert len(ranges_of(cluster, "series")) == 1
    assert router.sql(everything) == [row for row in rows if row[2] < "1"]
