"""What a role that is no administrator can do with schema shoal, and what its code can."""

import re

import psycopg
import pytest
from psycopg.errors import InsufficientPrivilege

from harness.jobs import clean_up, finish, start
from harness.observe import assert_placed
from harness.process import wait_for

FUNCTIONS = """
SELECT proname, prosecdef, has_function_privilege('visitor', oid, 'EXECUTE'), proargnames[1],
       ARRAY(SELECT format_type(type, NULL) FROM unnest(proargtypes) AS type),
       prosrc ~ 'shoal.(begin_administration|require_administrator|set_paused)'
FROM pg_proc WHERE pronamespace = 'shoal'::regnamespace
"""
# Anybody may call these, though they run with the administrator's rights and ask for no secret.
OPEN_TO_ALL = """
add_measures allow_spills announce_change begin_validation borrow_id check_concurrent_change
dumped_indexes dumped_publications dumped_relations enter finish_task forbid_spills guard_shell_read
has_ended has_written_tables is_own_trigger is_spare is_stray keep_waves key_heat let_waves_go
measure next_identity note_arrivals passages pause_keys read_fence read_moments read_tallies
require_no_spares require_plain set_currvals_aside shard_for shard_heat snowflake spare_hashes
spare_keys start_saga_as statement_heat take_offered_cursor wait placement_spans require_reign
require_replay
"""
SAMPLES = {
    "text": "'accounts'",
    "name": "'id'",
    "regclass": "'accounts'",
    "oid": "'accounts'::regclass",
    "bigint": "1",
    "integer": "1",
    "boolean": "true",
    "name[]": "'{id}'",
    "integer[]": "'{1}'",
    "regclass[]": "'{accounts}'",
}
OWN_WRITES = """
SELECT sum(n_tup_ins + n_tup_upd + n_tup_del) FROM pg_stat_xact_all_tables
WHERE schemaname IN ('shoal', 'pg_catalog')
"""


def call_of(name, types):
    types = ["integer" if kind.startswith("any") else kind for kind in types]
    arguments = ", ".join(f"{SAMPLES.get(kind, 'NULL')}::{kind}" for kind in types)
    return f"shoal.{name}({arguments})"


@pytest.fixture
def visitor(cluster, db, accounts):
    db.execute("CREATE ROLE visitor LOGIN PASSWORD 'v'")
    return cluster.router.connect(user="visitor", password="v")


def test_every_function_that_changes_the_cluster_is_for_administrators(cluster, visitor):
    direct = cluster.home.connect(user="visitor", password="v")
    open_to_all = set()
    for name, is_definer, is_granted, first, types, administers in cluster.home.sql(FUNCTIONS):
        sql = f"SELECT {call_of(name, types)}"
        if not is_granted:
            if administers:
                with pytest.raises(InsufficientPrivilege):
                    visitor.execute(sql)
        elif is_definer and first == "secret":
            with pytest.raises(InsufficientPrivilege, match="only a Shoal router"):
                direct.execute(sql.replace("'accounts'::text", "NULL::text"))
        elif is_definer:  # Any other has only its caller's rights.
            open_to_all.add(name)
            with direct.transaction(force_rollback=True):
                before = direct.execute(OWN_WRITES).fetchone()
                try:
                    with direct.transaction():
                        direct.execute(sql)
                except psycopg.Error:
                    continue
                assert direct.execute(OWN_WRITES).fetchone() == before, name
    assert open_to_all == set(OPEN_TO_ALL.split())


def test_tables_and_views_are_closed(cluster, visitor):
    granted = """
        SELECT relname, privilege FROM pg_class,
             unnest('{SELECT, INSERT, UPDATE, DELETE, TRUNCATE, TRIGGER}'::text[]) privilege
        WHERE relnamespace = 'shoal'::regnamespace AND relkind IN ('r', 'v', 'S')
          AND has_table_privilege('visitor', oid, privilege) ORDER BY 1"""
    readable = ["gate", "lent_value", "own_warrant", "sagas"]
    for shard in cluster.shards:
        assert shard.sql(granted) == [(name, "SELECT") for name in readable]


def test_a_member_of_the_administrator_is_one(db, visitor):
    db.execute("CREATE TABLE t (k int); GRANT postgres TO visitor")
    visitor.execute("SELECT shoal.distribute('t', 'k')")
    assert visitor.execute("SELECT key FROM shoal.tables WHERE name = 't'").fetchone() == (["k"],)


def test_code_does_not_borrow_the_rights_of_an_administrators_session(cluster, db, visitor):
    db.execute("""
        CREATE FUNCTION as_visitor(sql text) RETURNS bigint LANGUAGE plpgsql SECURITY DEFINER AS $$
        DECLARE answer bigint; BEGIN EXECUTE sql INTO answer; RETURN answer; END $$;
        ALTER FUNCTION as_visitor OWNER TO visitor; GRANT SELECT ON shoal.hot_keys TO visitor""")
    administrator = cluster.home.connect()
    for call in "pause(NULL)", "alter_shard('s1', region => 'x')", "rebalance_plan()":
        with pytest.raises(InsufficientPrivilege):
            administrator.execute("SELECT as_visitor(%s)", [f"SELECT count(*) FROM shoal.{call}"])

    keys = "SELECT count(*) FROM shoal.hot_keys WHERE \"table\" = 'accounts'::regclass"
    read = "SELECT FROM accounts WHERE id = 1"
    wait_for(lambda: db.execute(read).rowcount and cluster.home.value(keys), "a report")
    assert visitor.execute(keys).fetchone() == (0,)
    assert administrator.execute("SELECT as_visitor(%s)", [keys]).fetchone() == (0,)
    db.execute("GRANT SELECT (id) ON accounts TO visitor")
    assert administrator.execute("SELECT as_visitor(%s)", [keys]).fetchone() > (0,)


def test_a_session_cannot_set_the_shards_own_state(cluster, db, visitor):
    db.execute("""CREATE FUNCTION pose() RETURNS text LANGUAGE plpgsql
                  AS $$ BEGIN RETURN set_config('shoal.mover', 'on', true); END $$""")
    for sql, *values in [
        ["SET shoal.mover = on"],
        ['SET LOCAL "Shoal".Broadcast = on'],
        ["SELECT set_config('shoal.fresh_1', '7', false)"],
        ["SELECT set_config(%s, 'on', true)", ["shoal.moving"]],
        ["SELECT pose()"],
        ["DO $$ BEGIN SET shoal.mover = on; END $$"],
    ]:
        with pytest.raises(psycopg.errors.InvalidName, match="invalid configuration parameter"):
            visitor.execute(sql, *values)
    with pytest.raises(psycopg.OperationalError, match="invalid configuration parameter"):
        cluster.router.connect(user="visitor", password="v", options="-c shoal.mover=on")
    with pytest.raises(InsufficientPrivilege):
        visitor.execute("ALTER ROLE visitor SET shoal.mover = on")
    visitor.execute("SET shoal.cross_shard = warn")


# PostgreSQL calls it whenever it plans a scan of a table that has such statistics.
WITNESS = """
CREATE ROLE keeper LOGIN PASSWORD 'k';
CREATE FUNCTION witness(n int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
  place text;
BEGIN
  GET DIAGNOSTICS place = PG_CONTEXT;
  RAISE LOG 'witnessed % in %', current_user, replace(place, E'\\n', ' ') || current_query();
  RETURN n;
END $$;
ALTER FUNCTION witness OWNER TO keeper;
GRANT CREATE ON SCHEMA public TO keeper
"""
WATCHED = """
CREATE TABLE {0} (id serial PRIMARY KEY, k int NOT NULL, email text UNIQUE, note text);
INSERT INTO {0} (k, email, note) SELECT n % 10, n, repeat('n', 200) FROM generate_series(1, {1}) n;
CREATE STATISTICS {0}_k ON (k + public.witness(1)) FROM {0}
"""


def test_an_owners_code_does_not_run_as_a_superuser(new_cluster):
    cluster = new_cluster(2)
    router = cluster.router
    router.sql(WITNESS)
    keeper = router.connect(user="keeper", password="k")
    for table, rows in ("notes", 1500), ("plans", 10), ("policed", 0):
        keeper.execute(WATCHED.format(table, rows))
    keeper.execute("""ALTER TABLE policed ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
                      CREATE POLICY low ON policed USING (k < 5)""")

    router.sql("SELECT shoal.wait(shoal.distribute('policed', 'k', 'apart'))")
    keeper.execute("INSERT INTO policed VALUES (1, 0)")
    with pytest.raises(psycopg.errors.UniqueViolation):
        keeper.execute("INSERT INTO policed VALUES (1, 1)")

    finish(router, "distribute('notes', 'k')")
    router.sql("SELECT shoal.wait(shoal.replicate('plans'))")
    router.sql("SELECT shoal.create_index('notes', 'note')")
    keeper.execute("INSERT INTO notes VALUES (-1, 1, 'new')")
    moving = start(router.connect(), "move_key('notes', '1', 's0')")
    keeper.execute("UPDATE notes SET note = 'changed' WHERE k = 1")
    router.sql("SELECT shoal.wait(%s)", [moving])
    sampler = cluster.home.connect(options="-c search_path=pg_catalog")
    assert sampler.execute("SELECT shoal.largest_keys()").fetchone() != ([],)
    router.sql("SELECT * FROM shoal.rebalance_plan(by => 'size')")
    clean_up(cluster)

    witnessed = [w for s in cluster.shards for w in re.findall("witnessed (.*)", s.log.read_text())]
    assert witnessed and {w for w in witnessed if not w.startswith("keeper")} == set()
    assert keeper.execute("SELECT count(*) FROM notes").fetchone() == (1501,)
    assert_placed(cluster, "notes", "k")
    assert cluster.shards[1].value("SELECT count(*) FROM plans") == 10
