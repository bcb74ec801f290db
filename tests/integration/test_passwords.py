"""No password reaches the catalog, a log, an error or a process's arguments."""

import re
from pathlib import Path

from harness import wire
from harness.process import SHOAL, run, spawn, wait_for_start

# Each has the word, or a half of it where libpq would cut.
SECRET = re.compile("hunt|ter2")
SPELLINGS = [
    "postgresql://postgres:hunter2@{place}/{database}",
    "postgres://postgres:hunt%40ter2@{place}/{database}?connect_timeout=5",
    "postgresql://postgres:hunt?ter2@{place}/{database}",
    "postgresql://{place}/{database}?password=hunter2&user=postgres",
    "postgresql://{place}/{database}?pass%77ord=hunter2&sslpassword=hunter2",
    "host=127.0.0.1 port={port} dbname={database} password = 'hunt \\' ter2'",
    "password=hunter2 host=127.0.0.1 port={port} dbname={database} password=''",
]
MALFORMED = [
    "postgresql://postgres:hunter2%zz@{place}/{database}",
    "postgresql://{place}?password=hunter2@{place}",
    "postgresql://postgres:hunter2@[",
    " postgresql://postgres:hunter2@{place}/{database}",
    "mysql://postgres:hunter2@{place}/{database}",
    "host=127.0.0.1 port={port} password=hunt ter2",
    "host=127.0.0.1 port={port} PASSWORD=hunter2",
    "host=127.0.0.1 port={port} dbname=postgresql://postgres:hunter2@{place}",
]
ROLE_STATEMENTS = [
    ("CREATE ROLE clerk LOGIN PASSWORD 'hunter2'", None),
    ("CREATE ROLE clerk LOGIN PASSWORD 'hunter2'", "42710"),
    ("ALTER USER clerk ENCRYPTED PASSWORD $x$hunter2$x$", None),
    ("ALTER ROLE clerk PASSWORD 'hunt'\n'ter2' VALID UNTIL 'never'", "22007"),
    ("ALTER ROLE clerk PASSWORD 'hunter2' PASSWORD 'hunter2'", "42601"),
    ("ALTER ROLE clerk PASSWORD 'hunter2' LOG IN", "42601"),
    ("ALTER ROLE clerk PASWORD 'hunter2'", "42601"),
    ("ALTER ROLE clerk PASSWORD hunter2", "42601"),
    ("ALTER ROLE clerk PASSWORD 'hunter2", "42601"),
    ("DO $$ BEGIN ALTER ROLE clerk PASSWORD 'hunter2'; END $$", "0A000"),
    ("DROP ROLE clerk", None),
]


def spell(url, server, database="postgres"):
    return url.format(place=f"127.0.0.1:{server.port}", port=server.port, database=database)


def test_statements(new_cluster):
    cluster = new_cluster(1, log_statement="all", log_min_duration_statement=0)
    server, client = cluster.start_server(), wire.Client(cluster.router)

    def sqlstate(*messages):
        error = wire.error(client.exchange(*messages))
        assert not SECRET.search(str(error))
        return error.get("C")

    def described(sql, values=()):
        opening = wire.parse(sql, "s") + wire.describe("S", "s")
        running = wire.bind(values, "s") + wire.execute()
        return wire.close("S", "s") + opening + running + wire.SYNC

    for urls, expected in (SPELLINGS, "08001"), (MALFORMED, "22023"):
        for number, url in enumerate(spell(url, server, "absent") for url in urls):
            call = f"shoal.add_shard('s1', $u${url}$u$)"
            written = [
                wire.query(f"SELECT {call}"),
                described(f"SELECT {call}"),
                wire.query(f"DO $$ BEGIN PERFORM {call}; END $$"),
            ]
            assert sqlstate(written[number % 3]) == expected, url
            assert sqlstate(described("SELECT shoal.add_shard('s1', $1)", [url])) == expected, url
    url, place = spell(SPELLINGS[0], server), f"host=127.0.0.1 port={server.port}"
    for sql, expected in [
        (f"SELECT shoal.add_shard('s1' '{url}')", "42601"),
        (f"SELECT shoal.add_shard('s1', 'password=hunter2 ' || '{place}')", "22023"),
        (f"SELECT SHOAL.add_shard(url => E'{url}', name => 's1')", None),
    ]:
        assert sqlstate(wire.query(sql)) == expected, sql
    assert client.ok("SELECT url FROM shoal.shards WHERE id = 1") == [(server.url.encode(),)]

    for send in wire.query, described:
        for sql, expected in ROLE_STATEMENTS:
            assert sqlstate(send(sql)) == expected, sql

    # Other statements keep their text.
    assert client.ok("SELECT 'shoal.add_shard(''a://b:c@d'')'") == [
        (b"shoal.add_shard('a://b:c@d')",)
    ]
    assert not SECRET.search(str(client.ok("TABLE shoal.statements")))
    for log in [cluster.router.log, *(shard.log for shard in cluster.shards)]:
        text = log.read_text(errors="replace")
        assert not [line for line in text.splitlines() if SECRET.search(line)]
        assert cluster.home.password not in text
    assert "ALTER USER clerk" in server.log.read_text()


def test_command_errors(cluster):
    urls = [spell(url, cluster.home) for url in [SPELLINGS[0], SPELLINGS[5], *MALFORMED]]
    commands = [["init", url] for url in urls]
    commands += [["serve", urls[0], urls[0]], ["sevre", urls[0]], ["status", f"--url={urls[0]}"]]
    commands += [
        ["serve", cluster.home.url, "password=hunter2"],
        ["serve", cluster.home.url, "--config", urls[0]],
    ]
    for command in commands:
        done = run([SHOAL, *command], check=False)
        assert done.returncode != 0 and not SECRET.search(done.stdout + done.stderr), command


def test_arguments(cluster, tmp_path):
    url = cluster.home.url.replace("@", f":{cluster.home.password}@")
    log = tmp_path / "log"
    process = spawn([SHOAL, "serve", url, "--listen", "127.0.0.1:0"], log)
    try:
        wait_for_start(process, log, lambda: "listening on" in log.read_text())
        shown = Path(f"/proc/{process.pid}/cmdline").read_text()
    finally:
        process.terminate()
        process.wait()
    assert "--listen" in shown and cluster.home.password not in shown + log.read_text()
