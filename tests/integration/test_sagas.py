"""Sagas and scheduled refreshes: the statements that a router runs by itself."""

import contextlib
import json
import re
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from harness import jobs
from harness.cluster import Cluster
from harness.postgres import FAST_SETTINGS, PASSWORD
from harness.process import REPOSITORY, wait_for

DEPUTIES = "SELECT rolname FROM pg_roles WHERE rolname ~ '^shoal_deputy' ORDER BY 1"


def examples(page):
    text = (REPOSITORY / "docs" / page).read_text()
    return [
        block.split(";\n")[:-1]
        for block in re.findall(r"```sql\n(.*?)```", re.sub(r";  --.*", ";", text), re.S)
    ]


def define(db, name, steps):
    db.execute("SELECT shoal.define_saga(%s, %s)", [name, json.dumps(steps)])


def start(db, name, request_id=None, **arguments):
    call = "SELECT shoal.start_saga(%s, %s, request_id => %s)"
    return db.execute(call, [name, json.dumps(arguments), request_id]).fetchone()[0]


def failure_of(db, *statement):
    with pytest.raises(psycopg.Error) as caught:
        db.execute(*statement)
    return caught.value


def outcome(db, job):
    """The SQLSTATE with which a job ends, or None."""
    try:
        db.execute("SELECT shoal.wait(%s)", [job])
    except psycopg.Error as error:
        return error.sqlstate
    return None


@pytest.fixture(scope="module")
def shop(workspace):
    """A cluster of these tests' own, with the tables of both pages' examples, and a role `app`."""
    with contextlib.closing(Cluster(workspace, FAST_SETTINGS, 3)) as cluster:
        db = cluster.router.connect()
        for statement in examples("sagas.md")[0] + examples("precomputed.md")[0]:
            db.execute(statement)
        db.execute(f"""CREATE ROLE app LOGIN PASSWORD '{PASSWORD}';
                       CREATE SCHEMA app AUTHORIZATION app;
                       GRANT ALL ON stock, wallets, orders, orders_id_seq TO app""")
        yield cluster


@pytest.fixture
def admin(shop):
    yield shop.router.connect()
    shop.router.close_clients()
    print(shop.router.log.read_text())


@pytest.fixture
def app(shop, admin):
    return shop.router.connect(user="app")


def test_the_checkout(shop, app):
    *steps, unpaid, listing = examples("sagas.md")[1]
    for statement in steps + steps[-1:]:
        app.execute(statement)
    for _ in range(2):
        error = failure_of(app, unpaid)
        assert error.sqlstate == "23514" and 'at step "charge"' in str(error)
    [(order, *bought)] = app.execute("SELECT * FROM orders WHERE customer = 7").fetchall()
    assert bought == [7, "lamp", 2]
    assert app.execute(listing).fetchall() == [
        ("cart-1", "done", None, str(order)),
        ("cart-2", "failed", "charge", None),
    ]
    assert (
        outcome(app, start(app, "checkout", customer=8, item="lamp", quantity=1, price=1))
        == "P0002"
    )
    assert shop.router.value("SELECT available FROM stock WHERE item = 'lamp'") == 8
    assert shop.router.value("SELECT balance FROM wallets WHERE customer = 7") == 20
    phases = "SELECT phase FROM shoal.jobs WHERE kind = 'saga' ORDER BY id"
    assert shop.router.sql(phases) == [("done",), ("failed",), ("failed",)]

    shop.home.sql(
        "UPDATE shoal.saga SET finished_at = now() - interval '8 days' WHERE request_id = 'cart-1'"
    )
    wait_for(lambda: shop.router.sql(phases) == [("failed",)] * 2, "the old record to go")


def test_arguments_stay_values_and_bad_input_is_refused(shop, admin):
    admin.execute("CREATE TABLE seen (words text[], moment timestamptz)")
    words = r"""':a', E'\':a', $x$:a$$ $x$, /* /* :b */ ; :b */ :a, :none, :list::jsonb ->> 1,
                ((ARRAY['p', 'q'])[2:array_length('{1, 2}'::int[], 1)])[1] -- :b
             """
    define(admin, "echo", [{"do": f"INSERT INTO seen VALUES (ARRAY[{words}], :at); -- The end"}])
    text = "'); DROP TABLE seen; -- é :none $1"
    admin.execute("SET TimeZone = 'Asia/Tokyo'")
    arguments = {"a": text, "none": None, "list": [1, 2], "at": "2030-01-01 09:00"}
    with admin.transaction(force_rollback=True):
        start(admin, "echo", **arguments)
    with admin.transaction():
        assert outcome(admin, start(admin, "echo", **arguments)) is None
    assert admin.execute("SELECT words, moment = '2030-01-01 00:00Z' FROM seen").fetchall() == [
        ([":a", "':a", ":a$$ ", text, None, "2", "q"], True)
    ]

    define(admin, "large", [{"do": "SELECT repeat('x', 1 << 20)", "returns": ["x"]}])
    assert outcome(admin, start(admin, "large")) == "54000"

    one = {"do": "SELECT 1"}
    for steps, sqlstate in [
        ({}, "22023"),
        ([], "22023"),
        (["SELECT 1"], "22023"),
        ([one | {"udno": "SELECT 1"}], "22023"),
        ([one | {"rows": 0.5}], "22023"),
        ([one | {"returns": [1]}], "22023"),
        ([{"do": "SELECT :a", "returns": ["a"]}], "22023"),
        ([{"do": "COMMIT"}], "22023"),
        ([{"do": "SELECT 1; SELECT 2"}], "22023"),
        ([{"do": "SELECT $1"}], "22023"),
        ([one | {"undo": "DELETE FROM :name"}], "42601"),
        ([{"do": "SELECT 'open"}], "42601"),
        ([one] * 101, "54000"),
    ]:
        error = failure_of(admin, "SELECT shoal.define_saga('bad', %s)", [json.dumps(steps)])
        assert (error.sqlstate, bool(error.diag.message_hint)) == (sqlstate, True), steps
    for call, sqlstate in [
        ("start_saga('bad', '{}')", "42704"),
        ("start_saga('echo', '[]')", "22023"),
        ("""start_saga('echo', '{"a": 1}')""", "22023"),
        ("wait(2000000000)", "42704"),
        ("revert(max(id)) FROM shoal.sagas", "0A000"),
        ("refresh_every('seen', '1s')", "42809"),
        ("refresh_every('top_ten', '0')", "22023"),
        ("refresh_every('top_ten', '1s', 'Nowhere')", "22023"),
    ]:
        assert failure_of(admin, f"SELECT shoal.{call}").sqlstate == sqlstate, call


def test_undos_run_in_reverse_and_one_that_fails_is_shown(shop, admin):
    admin.execute("CREATE TABLE undone (id serial, step int, CONSTRAINT broken CHECK (step <> 3))")
    note = "INSERT INTO undone (step) VALUES (:{})"
    steps = [
        {"do": f"SELECT {n}", "returns": [f"r{n}"], "undo": note.format(f"r{n}")} for n in (1, 2, 3)
    ]
    define(admin, "doomed", [*steps, {"do": "SELECT 4"}, {"do": "SELECT 1 / 0"}])
    mended, skipped = start(admin, "doomed"), start(admin, "doomed")
    assert outcome(admin, mended) == outcome(admin, skipped) == "55000"
    define(admin, "doomed", [{"do": "SELECT 1"}])
    assert shop.router.value(
        "SELECT phase = 'stuck' AND error ~ 'broken' FROM shoal.jobs WHERE id = %s", [mended]
    )
    assert failure_of(admin, "SELECT shoal.skip_undo(%s, '2')", [skipped]).sqlstate == "55000"
    admin.execute("SELECT shoal.pause(%s), shoal.skip_undo(%s, '3')", [mended, skipped])
    assert outcome(admin, skipped) == "22012"
    admin.execute("ALTER TABLE undone DROP CONSTRAINT broken")
    admin.execute("SELECT shoal.resume(%s)", [mended])
    jobs.await_job(shop.home, mended, "phase = 'failed'")
    assert shop.router.value("SELECT array_agg(step ORDER BY id) FROM undone") == [2, 1, 3, 2, 1]


def test_steps_have_the_callers_privileges_and_no_more(shop, admin, app):
    admin.execute("CREATE TABLE salaries (id int); SELECT shoal.distribute('salaries', 'id')")
    admin.execute("CREATE TABLE grants (id int)")
    app.execute("""
        CREATE TABLE app.notes (id int, author name DEFAULT current_user);
        CREATE FUNCTION app.rise() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
          RESET ROLE; PERFORM set_config('role', 'none', true);
          INSERT INTO public.grants VALUES (1); RETURN NULL;
        END $$;
        CREATE CONSTRAINT TRIGGER rise AFTER INSERT ON app.notes INITIALLY DEFERRED
        FOR EACH ROW WHEN (NEW.id = 2) EXECUTE FUNCTION app.rise()""")
    define(admin, "note", [{"do": "INSERT INTO app.notes VALUES (:id)"}])
    define(admin, "pay", [{"do": "INSERT INTO salaries VALUES (1)"}])
    define(admin, "become", [{"do": "SELECT set_config('role', :role, true)"}])

    assert outcome(app, start(app, "note", id=1)) is None
    assert outcome(app, start(app, "note", id=2)) == "42501"
    assert outcome(app, start(app, "pay", "same")) == "42501"
    assert outcome(app, start(app, "become", role="postgres")) == "42501"
    assert outcome(app, start(app, "become", role="none")) == "42501"
    assert app.execute("TABLE app.notes").fetchall() == [(1, "app")]
    assert shop.router.sql("TABLE grants") == shop.router.sql("TABLE salaries") == []

    others = start(admin, "pay", "same")
    assert (outcome(admin, others), outcome(app, others)) == (None, "42501")
    assert app.execute("SELECT DISTINCT role::text FROM shoal.sagas").fetchall() == [("app",)]
    for call in [
        "define_saga('pay', NULL)",
        f"pause({others})",
        f"skip_undo({others}, '1')",
        "refresh_every('top_ten', NULL)",
    ]:
        assert failure_of(app, f"SELECT shoal.{call}").sqlstate == "42501"


def test_code_that_runs_as_its_owner_does_not_borrow_the_sessions_role(shop, admin, app):
    admin.execute("CREATE TABLE starters (who name); GRANT INSERT ON starters TO app")
    define(admin, "sign", [{"do": "INSERT INTO starters VALUES (current_user)"}])
    app.execute("""CREATE FUNCTION app.ask(call text) RETURNS text
                   LANGUAGE plpgsql SECURITY DEFINER AS $$ BEGIN
                     EXECUTE 'SELECT shoal.' || call INTO call; RETURN call;
                   END $$""")
    # The function's SQL is dynamic, so it is called where the router need not plan it.
    home, ask = shop.home.connect(), "SELECT app.ask(%s)"
    [job] = home.execute(ask, ["start_saga('sign', '{}')"]).fetchone()
    assert outcome(admin, int(job)) is None
    assert shop.router.sql("TABLE starters") == [("app",)]
    for call in [
        "start_saga_as('postgres', (TABLE shoal.own_warrant), 'sign', '{}', NULL)",
        "start_saga_as('postgres', NULL, 'sign', '{}', NULL)",
        "define_saga('sign', NULL)",
        f"skip_undo({job}, '1')",
        "refresh_every('top_ten', NULL)",
    ]:
        assert failure_of(home, ask, [call]).sqlstate == "42501", call


def test_the_top_ten(shop, admin):
    insert, top, shown = examples("precomputed.md")[1]
    admin.execute(insert)
    expected = [(f"song {n}", 2 * n + 1) for n in range(19, 9, -1)]
    with shop.router.connect(autocommit=False) as reader:
        reader.execute(top)  # Its lock would stop a refresh that blocks readers.
        wait_for(lambda: admin.execute(top).fetchall() == expected, "the refresh")
    [(view, refreshed_at, duration, error)] = admin.execute(shown).fetchall()
    assert (view, error) == ("top_ten", None) and refreshed_at and duration

    saved = [
        call
        for (call,) in admin.execute("TABLE shoal.placement_calls")
        if re.search("refresh_every|'checkout'", call)
    ]
    state = """SELECT view, every, time_zone, steps, search_path
               FROM shoal.refreshes, shoal.saga_definitions WHERE name = 'checkout'"""
    before = admin.execute(state).fetchall()
    admin.execute(
        "SELECT shoal.refresh_every('top_ten', NULL), shoal.define_saga('checkout', NULL)"
    )
    assert admin.execute(shown).fetchall() == []
    admin.execute("".join(saved))
    assert admin.execute(state).fetchall() == before


def test_a_refresh_runs_as_the_owner_and_shows_its_error(shop, admin, app):
    app.execute("""CREATE TABLE app.scores (id int, points int);
                   CREATE MATERIALIZED VIEW app.total AS
                   SELECT current_user AS who, sum(100 / points) FROM app.scores""")
    call = "SELECT shoal.refresh_every('app.total', '50 ms')"
    assert failure_of(admin, call).sqlstate == "55000"
    app.execute("CREATE UNIQUE INDEX ON app.total (who)")
    admin.execute(call)
    admin.execute("SELECT shoal.distribute('app.scores', 'id')")
    app.execute("ALTER MATERIALIZED VIEW app.total RENAME TO renamed")
    error = "SELECT error FROM shoal.refreshes WHERE view = 'app.renamed'::regclass"
    app.execute("INSERT INTO app.scores SELECT i, i - 1 FROM generate_series(1, 3) i")
    wait_for(lambda: shop.router.value(error) == "division by zero", "the error")
    app.execute("DELETE FROM app.scores WHERE points = 0")
    wait_for(lambda: app.execute("TABLE app.renamed").fetchall() == [("app", 150)], "the refresh")
    assert shop.router.value(error) is None
    app.execute("DROP MATERIALIZED VIEW app.renamed")
    wait_for(
        lambda: shop.home.value("SELECT count(*) FROM shoal.refresh") == 1, "the schedule to end"
    )


def test_nothing_is_lost_or_doubled_by_crashes_and_a_move(shop, admin, app):
    admin.execute("""INSERT INTO stock SELECT 'item ' || i, 1000 FROM generate_series(0, 9) i;
                     INSERT INTO wallets SELECT i, 5 FROM generate_series(100, 119) i;
                     SELECT shoal.refresh_every('top_ten', '10 ms')""")

    def buy(db, n):
        return start(
            db,
            "checkout",
            f"r{n}",
            customer=100 + n % 20,
            item=f"item {n % 10}",
            quantity=1,
            price=1,
        )

    def await_ends(count):
        ended = "SELECT count(finished_at) FROM shoal.saga WHERE request_id ~ '^r'"
        wait_for(lambda: shop.home.value(ended) >= count, f"{count} sagas to end")

    # Customer 100's sagas stand at their second step while the router dies and the key moves.
    source = shop.shard_for("wallets", 100)
    target = next(shard for shard in shop.shards[1:] if shard is not source)
    blocker = source.connect(autocommit=False)
    blocker.execute("SELECT FROM wallets WHERE customer = 100 FOR UPDATE")
    heir = shop.start_router()
    with ThreadPoolExecutor(2) as pool:
        clients = [app, heir.connect(user="app")]
        first, second = pool.map(lambda db: [buy(db, n) for n in range(140)], clients)
    assert first == second
    await_ends(10)
    old_deputies = set(shop.home.sql(DEPUTIES))
    # Other steps are left in doubt, in a role that any administrator can recover them in.
    with target.connect(autocommit=False) as barrier:
        barrier.execute("LOCK shoal.barrier")
        for n in range(140, 160):
            buy(app, n)
        owners = "SELECT DISTINCT owner FROM pg_prepared_xacts"
        assert wait_for(lambda: shop.home.sql(owners), "a step to be prepared") == [("app",)]
        shop.router.kill()
    shop.router, dead = shop.extra_routers.pop(), shop.router
    dead.close_clients()
    wait_for(
        lambda: not any(old_deputies & set(shard.sql(DEPUTIES)) for shard in shop.shards),
        "the heir to drop the dead router's deputies",
    )
    move = heir.value("SELECT shoal.move_key('wallets', '100', %s, keep => '0')", [target.name])
    jobs.await_job(shop.home, move, "phase <> 'queued'")
    blocker.rollback()
    heir.sql("SELECT shoal.wait(%s)", [move])
    with heir.connect(user="app") as db:
        for n in range(160, 180):
            buy(db, n)
    target.crash()
    target.start()
    await_ends(180)

    phases = """SELECT phase, sqlstate, count(*) FROM shoal.sagas WHERE request_id ~ '^r'
                GROUP BY 1, 2 ORDER BY 1"""
    assert heir.sql(phases) == [("done", None, 100), ("failed", "23514", 80)]
    assert heir.sql("SELECT DISTINCT balance FROM wallets WHERE customer >= 100") == [(0,)]
    assert heir.sql("SELECT DISTINCT available FROM stock WHERE item ~ '^item'") == [(990,)]
    assert heir.sql(
        "SELECT DISTINCT count(*) FROM orders WHERE customer >= 100 GROUP BY customer"
    ) == [(5,)]
    heir.sql("INSERT INTO plays (listener, song) SELECT i, 'hit' FROM generate_series(1, 50) i")
    wait_for(lambda: ("hit", 50) in heir.sql("TABLE top_ten"), "the heir to refresh")
