"""Plays the commands of docs/guide.md on four plain servers."""

import contextlib
import re

from harness.cluster import Router
from harness.process import REPOSITORY, SHOAL, run

TOTALS = "SELECT count(*), sum(total) FROM orders"


def psql(endpoint, script):
    return run(["psql", "-XAt", "-v", "ON_ERROR_STOP=1"], endpoint.env, script).stdout


def test_the_guide_leads_to_four_shards(workspace, new_server):
    servers = [new_server(f"db{number}") for number in range(4)]
    guide = re.sub(
        r"postgresql://postgres@db(\d)/shop",
        lambda found: servers[int(found[1])].url,
        (REPOSITORY / "docs/guide.md").read_text(),
    )
    shop, *steps = re.findall(r"```sql\n(.*?)```", guide, re.DOTALL)
    [init] = re.findall(r"^shoal (init .*)", guide, re.MULTILINE)
    home = servers[0]

    psql(home, shop)
    totals = home.sql(TOTALS)
    run([SHOAL, *init.split()], home.env)
    with contextlib.closing(Router(home, workspace.folder("router"), "")) as router:
        output = psql(router, "".join(steps))
        assert router.sql(TOTALS) == totals

    assert re.findall(r"^(s\d)\|\d+$", output, re.MULTILINE) == ["s0", "s1", "s2", "s3"]
    stored = [server.value("SELECT count(*) FROM orders") for server in servers]
    assert min(stored) > 0 and sum(stored) == totals[0][0]
