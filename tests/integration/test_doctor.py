"""`shoal doctor` finds each fault, and nothing in a sound cluster."""

import json
import re

from harness import jobs
from harness.postgres import PASSWORD
from harness.process import SHOAL, free_port, run, wait_for

# The tests' servers trade these for speed.
TRADED = re.compile("(fsync|autovacuum) is off")
DIRECTLY = "SET shoal.broadcast = on; SET session_replication_role = replica;"


def doctor(url, *options):
    return run([SHOAL, "doctor", url, *options], {"PGPASSWORD": PASSWORD}, check=False)


def findings(url, *options):
    """Each as "shard severity: problem"."""
    done = doctor(url, "--json", *options)
    assert done.returncode in (0, 3), done.stderr
    found = json.loads(done.stdout)["findings"]
    assert all(finding["remedy"] for finding in found)
    lines = ["{shard} {severity}: {problem}".format(**finding) for finding in found]
    return [line for line in lines if not TRADED.search(line)]


def expect(found, *patterns):
    assert [p for p in patterns if not any(re.match(p, line) for line in found)] == [], found
    assert [line for line in found if not any(re.match(p, line) for p in patterns)] == []


def test_a_server_before_init(new_server):
    sound = new_server(fsync="on", autovacuum="on")
    done = doctor(sound.url)
    assert done.returncode == 0 and "1 server: 0 errors and 0 warnings" in done.stdout

    server = new_server(wal_level="replica", max_prepared_transactions=0)
    server.configure(synchronous_commit="off")
    server.sql(f"CREATE ROLE clerk LOGIN PASSWORD '{PASSWORD}'")
    with (server.folder / "data/postgresql.conf").open("a") as file:
        file.write("wal_levle = logical\n")
    settings = ["None error: wal_level is replica", "None error: max_prepared_transactions is 0"]
    expect(
        findings(server.url),
        *settings,
        "None warning: synchronous_commit is off for the server",
        r"None warning: line \d+ of .*conf has no effect: wal_levle: unrecognized",
    )
    expect(findings(server.url + "?user=clerk"), *settings, ".* lacks privileges")
    done = doctor(server.url)
    assert done.returncode == 3 and "ALTER SYSTEM SET wal_level = 'logical'" in done.stdout

    done = doctor(f"host=127.0.0.1 port={free_port()}")
    assert done.returncode == 1 and re.fullmatch("shoal: .*Check the URL's host.*\n", done.stderr)


def test_a_shop_is_sound(cluster, shop):
    assert findings(cluster.home.url) == []
    done = doctor(cluster.router.url)
    assert done.returncode == 1 and str(cluster.home.port) in done.stderr


def test_drift_and_misplaced_rows(new_cluster):
    cluster = new_cluster(1)
    # These print otherwise once they have been through a dump.
    cluster.router.sql("""CREATE TABLE early (state varchar(9) CHECK (state IN ('a', 'b')),
                                              n int CHECK (n BETWEEN 1 AND 5 AND n <> 2));
                          CREATE INDEX ON early (n) WHERE state IN ('a', 'b')""")
    cluster.add_shard(cluster.start_server())
    router, (home, shard) = cluster.router, cluster.shards
    router.sql("""
        CREATE ROLE clerk;
        CREATE FUNCTION planned_as() RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$BEGIN
          IF current_user <> 'clerk' AND current_setting('lock_timeout') = '10s' THEN
            RAISE 'ran as %', current_user;
          END IF;
          RETURN 1;
        END$$;
        CREATE TABLE accounts (id int PRIMARY KEY, note text);
        CREATE TABLE colours (name text PRIMARY KEY);
        CREATE TABLE "odd\x1b name" (n int);
        CREATE TABLE events (day int, note text);
        CREATE INDEX noted ON accounts (note);
        CREATE INDEX ON accounts ((id + planned_as()));
        ALTER FUNCTION planned_as OWNER TO clerk;
        ALTER TABLE accounts OWNER TO clerk;
        SELECT shoal.distribute('accounts', 'id'), shoal.replicate('colours');
        INSERT INTO colours VALUES ('red')""")
    router.sql("INSERT INTO accounts SELECT generate_series(101, 999)")
    router.sql("INSERT INTO events SELECT generate_series(1, 5000), 'on its way'")
    away = cluster.keys("accounts")[0]
    jobs.finish(
        router, f"move_key('accounts', '{shard.value('SELECT min(id) FROM accounts')}', 's0')"
    )
    job = router.value("SELECT shoal.distribute('events', 'day', max_rate => '1kB')")
    jobs.await_job(home, job, "copied_bytes > 0")
    assert findings(home.url) == []
    jobs.finish(router, f"revert({job})")
    jobs.clean_up(cluster)

    home.sql("CREATE ROLE stranger LOGIN")
    shard.sql(f"""{DIRECTLY}
        DROP INDEX noted;
        ALTER TABLE accounts ALTER note SET DEFAULT 'x', DISABLE TRIGGER "A_shoal_owned";
        GRANT SELECT ON colours TO clerk;
        CREATE VIEW extra AS SELECT 1;
        INSERT INTO accounts VALUES ({away});
        INSERT INTO "odd\x1b name" VALUES (1), (2);
        ALTER TABLE colours DISABLE TRIGGER shoal_copy;
        UPDATE colours SET name = 'green';
        ALTER TABLE colours ENABLE ALWAYS TRIGGER shoal_copy""")
    in_schema = [
        "s1 warning: role stranger can log in on the home shard, but is missing here",
        "s1 error: index public.noted is missing",
        "s1 error: column public.accounts.note differs: .*DEFAULT 'x'",
        "s1 error: table public.colours differs: .*clerk=r",
        "s1 error: view public.extra is not on the home shard",
        "s1 error: a trigger that guards public.accounts is missing, disabled",
    ]
    expect(findings(home.url, "--quick"), *in_schema)
    expect(
        findings(home.url),
        *in_schema,
        f"s1 error: public.accounts has 1 misplaced row, such as with key '{away}'",
        's1 error: public."odd\x1b name" has 2 misplaced rows',
        "s1 error: the copy of reference table public.colours differs",
    )
    text = doctor(home.url).stdout
    assert f"s1 at 127.0.0.1:{shard.port}\n" in text and "\x1b" not in text
    assert "not its home shard" in doctor(shard.url).stderr


def test_replicas_and_dead_servers(new_cluster):
    cluster = new_cluster(2)
    home, shard = cluster.shards
    standby = cluster.start_replica(home)
    cluster.router.sql("SELECT shoal.add_replica('s0', %s)", [standby.url])
    standby.catch_up_with(home)
    standby.pause_replay()
    lossy = "s0 warning: synchronous_standby_names is empty"
    several = f"host=127.0.0.1,127.0.0.1 port={standby.port},{home.port} user=postgres"
    for url in [standby.url, several]:
        expect(findings(url), lossy, "s0 warning: the standby's replay is paused")
        assert "Checked 3 servers" in doctor(url, "--quick").stdout

    standby.resume_replay()
    standby.promote()
    shard.crash()
    wait_for(lambda: standby.sql("TABLE shoal.own_reign"), "the router to follow")
    faults = [lossy, "s1 error: could not reach the server"]
    expect(findings(home.url), *faults, "s0 error: it runs as a primary, but another was promoted")
