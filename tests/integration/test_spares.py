"""Rows that a shard holds without owning them, as during a move, make no difference to clients."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from harness import sql_file
from harness.jobs import await_job
from harness.observe import wait_for_event
from harness.spares import Spares


@pytest.fixture
def spares(cluster):
    with contextlib.closing(Spares(cluster)) as spares:
        yield spares


@pytest.mark.parametrize(
    ("name", "mode"),
    [("hidden_rows", "simple"), ("hidden_rows", "extended"), ("harmless_rows", "extended")],
)
def test_file(twins, spares, name, mode):
    def prepare(statement):
        if "spares" in statement.directives:
            spares.refresh()

    if failures := sql_file.run(twins, sql_file.FOLDER / f"moving/{name}.sql", mode, prepare):
        pytest.fail("\n\n".join(failures[:20]), pytrace=False)


ROWS = 100
# On two shards, key 1 starts on s1.
NOTES = f"""
CREATE TABLE notes (owner int, n int, body text);
CREATE PROCEDURE in_batches(who int, fails boolean) LANGUAGE plpgsql AS $$
BEGIN
  UPDATE notes SET body = 'first' WHERE owner = who AND n = 1;
  COMMIT;
  UPDATE notes SET body = 'second' WHERE owner = who AND n = 3;
  COMMIT;
  ASSERT NOT fails;
END $$;
SELECT shoal.distribute('notes', 'owner'), shoal.route_function('in_batches(int, boolean)', 'who');
INSERT INTO notes SELECT n % 2, n FROM generate_series(1, {ROWS}) n
"""
COUNT = "SELECT count(*) FROM notes"
WAVE_HOLDERS = "SELECT count(*) FROM pg_locks WHERE classid = x'53484f57'::int AND mode ~ 'Share'"


def test_plans_cursors_procedures_and_snapshots_outlast_a_move(new_cluster):
    cluster = new_cluster(2)
    source, db = cluster.shards[1], cluster.router.connect()
    db.execute(NOTES)
    db.execute(f"PREPARE counting AS {COUNT}")

    def check_plans():
        assert db.execute(COUNT, prepare=True).fetchall() == [(ROWS,)]
        assert db.execute("EXECUTE counting").fetchall() == [(ROWS,)]

    check_plans()
    db.execute("DECLARE early CURSOR WITH HOLD FOR SELECT n FROM notes")
    holder, blocker = source.connect(), source.connect()
    holder.execute("BEGIN; LOCK shoal.gate IN ACCESS SHARE MODE")
    job = cluster.router.value("SELECT shoal.move_key('notes', '1', 's0')")
    await_job(cluster.home, job, "phase = 'switching' AND NOT EXISTS (TABLE shoal.lagging_router)")
    check_plans()
    db.execute("DECLARE late CURSOR WITH HOLD FOR SELECT n FROM notes")

    with pytest.raises(psycopg.errors.AssertFailure):
        db.execute("CALL in_batches(1, true)")
    assert source.value(WAVE_HOLDERS) == 0
    db.execute("UPDATE notes SET body = NULL")
    blocker.execute("BEGIN; SELECT FROM notes WHERE n = 3 FOR UPDATE")
    with ThreadPoolExecutor() as pool:
        call = pool.submit(db.execute, "CALL in_batches(%s, false)", [1])
        wait_for_event([source], "transactionid")
        holder.execute("COMMIT")
        holders = source.value(WAVE_HOLDERS)
        blocker.execute("COMMIT")
        call.result()
    assert holders == 1
    db.execute("SELECT shoal.wait(%s)", [job])
    bodies = "SELECT body FROM notes WHERE body IS NOT NULL ORDER BY n"
    assert cluster.home.sql(bodies) == [("first",), ("second",)]
    check_plans()

    # Its snapshot still shows the old rows once they have been deleted.
    reader = cluster.router.connect()
    reader.execute(f"BEGIN ISOLATION LEVEL REPEATABLE READ; {COUNT}")
    db.execute("SELECT shoal.cleanup(%s)", [job])
    await_job(cluster.home, job, "NOT EXISTS (SELECT FROM shoal.spare WHERE keys <> '{}')")
    assert reader.execute(COUNT).fetchall() == [(ROWS,)]
    reader.execute("COMMIT")
    await_job(cluster.home, job, "phase = 'done'")
    check_plans()
    for cursor in "early", "late":
        assert sorted(n for (n,) in db.execute(f"FETCH ALL {cursor}")) == list(range(1, ROWS + 1))
