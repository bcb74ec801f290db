"""A Django and a Rails application, each of which must print what it prints on one server."""

import difflib
import sys

import pytest

from harness.process import REPOSITORY, run

SCENARIOS = {
    "django": ["env", "-C", REPOSITORY / "examples/django-shop", sys.executable, "-m", "scenario"],
    "rails": ["ruby", REPOSITORY / "tests/rails-shop/scenario.rb"],
}
PLACEMENTS = "SELECT version FROM shoal.placement_state"


@pytest.mark.timeout(300)
@pytest.mark.parametrize("framework", SCENARIOS)
def test_transcript_is_one_servers(cluster, plain, framework: str) -> None:
    expected = run(SCENARIOS[framework], plain.env).stdout
    placements = cluster.home.value(PLACEMENTS)
    sharded = run(SCENARIOS[framework], cluster.router.env, check=False)
    lines = expected.splitlines(True), sharded.stdout.splitlines(True)
    difference = "".join(difflib.unified_diff(*lines, "one server", "Shoal"))
    assert not difference, difference + sharded.stderr
    assert cluster.home.value(PLACEMENTS) > placements, "no table was distributed"
