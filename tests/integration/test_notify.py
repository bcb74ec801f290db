"""Notifications reach listeners on every router, from every shard, at commit and once each."""

import uuid

import psycopg
import pytest

from harness import wire

ANNOUNCE = """
CREATE FUNCTION announce() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
  IF NEW.note IS NOT NULL THEN PERFORM pg_notify('news', NEW.note); END IF;
  RAISE NOTICE 'seen'; RAISE DEBUG 'hidden';
  RETURN NULL;
END $$;
CREATE TRIGGER announce AFTER INSERT OR UPDATE ON accounts FOR EACH ROW EXECUTE FUNCTION announce()
"""


def listen(router, statement="LISTEN news"):
    listener = wire.Client(router)
    listener.ok(statement)
    return listener


def heard(listener, cluster):
    """The payloads so far. Each shard delivers in order, so its marker comes last."""
    marker = f"marker {uuid.uuid4()}"
    for shard in cluster.shards:
        shard.sql(f"NOTIFY news, '{marker}'")
    payloads = []
    while payloads.count(marker) < len(cluster.shards):
        payloads.append(listener.read_until("A")[-1][1][4:].split(b"\0")[1].decode())
    return sorted(payload for payload in payloads if not payload.startswith("marker"))


def test_triggers_notify_at_commit_from_every_shard(cluster, db, accounts):
    db.execute(ANNOUNCE)
    listeners = [listen(cluster.router), listen(cluster.start_router())]
    for key in accounts:
        db.execute("UPDATE accounts SET note = id WHERE id = %s", [key])
    with db.transaction():
        db.execute("UPDATE accounts SET note = 'kept' WHERE id = %s", [accounts[2]])
        with db.transaction(force_rollback=True):
            db.execute("UPDATE accounts SET note = 'undone' WHERE id = %s", [accounts[1]])
        for listener in listeners:
            assert heard(listener, cluster) == sorted(map(str, accounts))
    db.execute("SELECT pg_notify('news', 'folded') FROM accounts")
    for listener in listeners:
        assert heard(listener, cluster) == ["folded", "kept"]


def test_the_shard_that_notifies_decides_the_commit(cluster, db, accounts):
    db.execute(ANNOUNCE)
    listener = listen(cluster.router)
    notices = []
    db.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    update = "UPDATE accounts SET balance = balance + 1, note = CASE id WHEN %s THEN 'n' END"
    for loud in accounts:
        db.execute(update + " WHERE id = ANY (%s)", [loud, accounts])
        with db.transaction():
            for key in reversed(accounts):
                db.execute(update + " WHERE id = %s", [loud, key])
        assert heard(listener, cluster) == ["n", "n"]
    assert notices == ["seen"] * 32
    with db.transaction():
        db.execute("NOTIFY news, 'own'")
        db.execute(update + " WHERE id = ANY (%s)", [accounts[3], accounts[1:]])
    assert heard(listener, cluster) == ["n", "own"]
    assert db.execute("SELECT sum(balance) FROM accounts").fetchone() == (10035,)


def test_notifying_on_two_writing_shards_is_refused(cluster, db, accounts):
    db.execute(ANNOUNCE)
    listener = listen(cluster.router)
    with pytest.raises(psycopg.errors.FeatureNotSupported) as failure:
        db.execute("UPDATE accounts SET note = id")
    assert "notifies" in failure.value.diag.message_hint
    assert heard(listener, cluster) == []
    assert db.execute("SELECT count(note) FROM accounts").fetchone() == (0,)


def test_listeners_follow_new_shards(new_cluster):
    cluster = new_cluster(1)
    cluster.router.sql("CREATE PROCEDURE tune_in() LANGUAGE sql AS 'LISTEN news'")
    other = cluster.start_router()
    idle = listen(other, 'LISTEN news; LISTEN "é,\'"')
    in_block, adder = listen(other), listen(cluster.router)
    in_block.ok("BEGIN; SELECT 1")
    server = cluster.start_server()
    adder.ok(f"SELECT shoal.add_shard('{server.name}', '{server.url}')")
    server.sql("NOTIFY news, 'first'")
    server.sql("NOTIFY \"é,'\", 'odd'")
    in_block.send(wire.query("COMMIT"))
    assert heard(idle, cluster) == ["first", "odd"]
    assert heard(in_block, cluster) == heard(adder, cluster) == ["first"]

    by_code = listen(other, "CALL tune_in()")
    idle.ok("DO $$ BEGIN UNLISTEN *; END $$")
    server.sql("NOTIFY news, 'second'")
    assert heard(by_code, cluster) == ["second"]
    assert wire.kinds(idle.exchange(wire.query("SELECT 1"))) == "TDCZ"
