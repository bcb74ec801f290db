"""The dashboard: its guards over plain HTTP, and its page in a browser."""

import pytest
from selenium.webdriver.common.by import By

from harness import jobs
from harness.postgres import ADMIN, PASSWORD
from harness.process import wait_for
from harness.web import ANY_PORT, Web, chromium

MARKUP = "<img src=x onerror=alert(1)>"
PANELS = ["shards", "hot_keys", "statements", "jobs"]


@pytest.fixture
def router(cluster):
    return cluster.start_router(http=ANY_PORT)


def logged_in(router, role=ADMIN, password=PASSWORD):
    web = Web(router)
    answer = web.log_in(role, password)
    assert answer.status == 200, answer.text
    return web


def test_calls_need_a_login_a_token_and_the_own_origin(router):
    web = Web(router)
    assert web.ask("/api/overview").status == 401
    assert "password authentication failed" in web.log_in(ADMIN, "wrong").text
    # With these, libpq would turn to the router's own credentials.
    for role, password in [(ADMIN, ""), (ADMIN, "\0x"), ("", PASSWORD), (ADMIN, None)]:
        assert web.log_in(role, password).status == 400
    assert web.log_in("x' user='postgres", PASSWORD).status == 401
    assert web.ask("/api/login", []).status == 400
    credentials = {"role": ADMIN, "password": PASSWORD}
    assert web.ask("/api/login", credentials, Origin="http://other.example").status == 403

    cookie = web.log_in(ADMIN, PASSWORD).headers["Set-Cookie"]
    assert "; HttpOnly" in cookie and "; SameSite=Strict" in cookie
    call = {"job": "99", "action": "pause"}
    assert "job 99 does not exist" in web.ask("/api/job", call).text
    assert web.ask("/api/job", {"job": "99", "action": "cleanup"}).json["error"]["code"] == "22023"
    assert web.ask("/api/job").status == 404
    for origin in [None, "null", "http://127.0.0.1:1"]:
        assert web.ask("/api/job", call, Origin=origin).status == 403
    stranger = logged_in(router).headers["Shoal-Token"]
    for headers in [{"Cookie": None}, {"Shoal_Token": None}, {"Shoal_Token": stranger}]:
        assert web.ask("/api/job", call, **headers).status == 401
        assert web.ask("/api/overview", **headers).status == 401
    assert web.ask("/api/logout", {}).status == 200
    assert web.ask("/api/overview").status == 401


def test_a_session_has_its_roles_rights_and_ends_with_its_login(cluster, db, accounts):
    router = cluster.start_router(http=ANY_PORT, login_rules="allow 127.0.0.2")
    db.execute("CREATE ROLE clerk LOGIN PASSWORD 'é x'")

    def log_in():
        web = Web(router)
        web.source = "127.0.0.2"
        assert web.log_in("clerk", "é x").status == 200
        return web

    assert "no login rule" in Web(router).log_in("clerk", "é x").text
    web = log_in()
    overview = web.ask("/api/overview")
    assert [overview.json[name]["error"]["code"] for name in PANELS] == ["42501"] * 4
    assert "s1" not in overview.text and "GRANT SELECT ON shoal.shards" in overview.text
    assert web.ask("/api/map").json["error"]["code"] == "42501"
    assert web.ask("/api/job", {"job": "1", "action": "pause"}).status == 403
    assert web.ask("/api/route", {"statement": "TABLE accounts"}).status == 403

    clerk = cluster.router.connect(user="clerk", password="é x")
    spans = "SELECT * FROM shoal.placement_spans((TABLE shoal.own_warrant))"
    assert clerk.execute(spans).fetchall() == []
    for view in [*PANELS, "keyspaces", "placements", "assignments", "tables"]:
        db.execute(f"GRANT SELECT ON shoal.{view} TO clerk")
    overview = web.ask("/api/overview").json
    assert all("rows" in overview[name] for name in PANELS) and len(overview["health"]) == 4
    assert sum(run["slots"] for run in web.ask("/api/map").json["rows"][0]["runs"]) == 16384

    web.source = "127.0.0.1"
    assert web.ask("/api/overview").status == 401
    for change, undo in [
        ("NOLOGIN", "LOGIN"),
        ("VALID UNTIL '2000-01-01'", "VALID UNTIL 'infinity'"),
        ("PASSWORD 'other'", "PASSWORD 'é x'"),
    ]:
        web = log_in()
        db.execute(f"ALTER ROLE clerk {change}")
        assert web.ask("/api/overview").status == 401
        db.execute(f"ALTER ROLE clerk {undo}")
        assert web.ask("/api/overview").status == 401

    sessions = [log_in() for _ in range(17)]
    assert [web.ask("/api/logout", {}).status for web in sessions[:2]] == [401, 200]
    brief = logged_in(cluster.start_router(http=ANY_PORT, http_session_timeout=1))
    wait_for(lambda: brief.ask("/api/none").status == 401, "the session to expire")


def test_a_route_is_shown_and_its_statement_never_runs(router, db, accounts):
    db.execute("""
        CREATE SEQUENCE ticket;
        CREATE FUNCTION liar() RETURNS bigint IMMUTABLE LANGUAGE plpgsql
        AS 'BEGIN RETURN nextval(''ticket''); END'""")
    web = logged_in(router)

    def ask(statement):
        return web.ask("/api/route", {"statement": statement})

    route = ask(f"DELETE FROM accounts WHERE id = {accounts[2]}; -- gone").json["route"]
    assert (route["Tier"], route["Shards"]) == (1, ["s2"])
    assert ask("SELECT avg(balance) FROM accounts").json["route"]["Tier"] == 3
    assert ask("SELECT nextval('ticket')").json == {"route": None}
    delete = "DELETE FROM accounts"
    for statement in [
        delete,
        f"WITH gone AS ({delete} RETURNING id) SELECT count(*) FROM gone",
        "INSERT INTO accounts VALUES (nextval('ticket') + 500, 1), (600, 1)",
    ]:
        assert ask(statement).status == 200, ask(statement).text
    for statement in [
        f"SELECT 1; {delete}",
        f"SELECT 1; COMMIT; {delete}",
        f"; {delete}",
        f"ANALYZE {delete}",
        f"/* */ ANALYSE VERBOSE {delete}",
        f"(ANALYZE) {delete}",
        f", ANALYZE) {delete}",
        f"EXPLAIN ANALYZE {delete}",
        f"SELECT 1\0; {delete}",
        "TRUNCATE accounts",
        "SELECT liar()",
        "SELECT * FROM accounts WHERE id = $1",
    ]:
        assert ask(statement).status == 400, statement
    assert db.execute("SELECT count(*), nextval('ticket') FROM accounts").fetchone() == (100, 1)


def test_the_page_follows_a_cluster_through_a_move_and_dead_shards(new_cluster):
    cluster = new_cluster(2)
    replica = cluster.start_replica(cluster.shards[1])
    router = cluster.start_router(http=ANY_PORT)
    db = router.connect()
    db.execute("SELECT shoal.add_replica('s1', %s)", [replica.url])
    db.execute(f"""
        CREATE ROLE clerk LOGIN PASSWORD 'clerk';
        CREATE TABLE likes (post text, "{MARKUP}" text);
        CREATE TABLE events (day int);
        SELECT shoal.create_keyspace('days', 'int', 'range');
        SELECT shoal.distribute('likes', 'post'), shoal.distribute('events', 'day', 'days')""")
    db.execute("INSERT INTO events SELECT generate_series(1, 20000)")
    for _ in range(3):
        db.execute("INSERT INTO likes VALUES (%s)", [MARKUP])
        db.execute(f'SELECT "{MARKUP}" FROM likes')
    job = router.value("SELECT shoal.split('days', '100', 's1', max_rate => '10kB')")
    web = logged_in(router)

    with chromium() as browser:

        def find(selector):
            return browser.find_element(By.CSS_SELECTOR, selector)

        def shows(id, text):
            wait_for(lambda: text in find(f"#{id}").text, f"#{id} to show {text}", 60)

        def log_in(role, password):
            for name, value in [("role", role), ("password", password)]:
                find(f"[name={name}]").clear()
                find(f"[name={name}]").send_keys(value)
            find("#login button").click()

        browser.get(web.url)
        log_in("clerk", "clerk")
        shows("map", "permission denied")
        assert "GRANT SELECT" in find("#shards").text and "s1" not in find("body").text
        find("#log-out").click()
        log_in(ADMIN, PASSWORD)
        shows("status", "All shards are up")
        shows("summary", "1 replica")
        shows("map", "8,192 slots")
        shows("hot-keys", MARKUP)
        shows("statements", MARKUP)
        assert not browser.find_elements(By.CSS_SELECTOR, "main img")
        find("textarea").send_keys("SELECT count(*) FROM likes")
        find("#ask-route button").click()
        shows("route", "Tier 2")

        shows("jobs", "copying")
        for action, state in [("pause", "is_paused"), ("resume", "NOT is_paused")]:
            shows("jobs", action.title())
            find(f"[data-action={action}]").click()
            jobs.await_job(cluster.home, job, state)
        metrics = wait_for(lambda: (m := web.metrics())("shoal_job_size_bytes") and m, "the job")
        assert metrics("shoal_jobs", kind="split") == metrics("shoal_replica_up", shard="s1") == 1
        assert metrics("shoal_replica_lag_bytes") is not None
        shows("jobs", "Pause")
        find("[data-action=revert]").click()
        browser.switch_to.alert.accept()
        shows("jobs", f"revert of {job}")
        assert browser.get_log("browser") == []

        cluster.shards[1].freeze()
        try:
            shows("status", "Down: s1")
            assert not find("#trouble").text and web.ask("/readyz").status == 200
            assert web.metrics()("shoal_shard_up", shard="s1") == 0
            cluster.home.freeze()
            shows("trouble", "the home shard is down")
            assert find("#status").text == "Down: s0, s1" and MARKUP in find("#hot-keys").text
            assert web.metrics()("shoal_shard_up") == 0 and web.ask("/readyz").status == 503
        finally:
            for shard in cluster.shards:
                shard.thaw()
