"""A short run of the generator, and proof that its runner notices wrong answers."""

from dataclasses import replace

import pytest

from fuzz import runner
from fuzz.shrink import shrink

SEED = 1


def assert_no_findings(run, numbers):
    findings = list(run.run(numbers))
    if findings:
        shown = "\n".join(map(run.describe, findings[:5]))
        pytest.fail(f"{len(findings)} differences, among them:\n{shown}", pytrace=False)
    # Errors and empty results agree too easily.
    assert run.outcomes["rows"] > 0.5 * run.outcomes.total(), run.outcomes


@pytest.mark.parametrize("write_share", [0, 1], ids=["reads", "writes"])
def test_the_cluster_answers_as_one_server(cluster, plain, write_share):
    run = runner.Runner(runner.oracle(plain), runner.router(cluster), SEED, write_share)
    assert_no_findings(run, range(120 if write_share else 700))


@pytest.fixture
def two_servers(plain, new_server):
    return runner.Runner(runner.oracle(plain), runner.other_plain(new_server()), SEED, 0.2)


def test_statements_have_one_right_answer(two_servers):
    assert_no_findings(two_servers, range(500))


FAULTS = {
    "rows": lambda answer: replace(answer, rows=answer.rows[:-1] + answer.rows[:1]),
    "order": lambda answer: replace(answer, rows=answer.rows[::-1]),
    "columns": lambda answer: replace(answer, columns=answer.columns[::-1]),
    "tag": lambda answer: replace(answer, tags=[b"SELECT 0"]),
    "status": lambda answer: replace(answer, status=b"E"),
    "error": lambda answer: replace(answer, error={"C": "XX000", "M": "broken"}),
    "refused": lambda answer: replace(answer, error={"C": "0A000", "M": "not supported"}),
}


def test_wrong_answers_are_noticed(two_servers):
    side = two_servers.sides[1]
    receive = side.receive
    for kind, spoil in FAULTS.items():
        side.receive = lambda spoil=spoil: spoil(receive())
        assert next(two_servers.run(range(1, 100))).difference.kind == kind


def test_lost_writes_are_noticed(two_servers):
    side = two_servers.sides[1]
    two_servers.write_share = 1
    ask = two_servers.ask

    def undo_before_looking(request):
        if request.sql.startswith("TABLE"):
            side.client.ok("ROLLBACK AND CHAIN")
        return ask(request)

    two_servers.ask = undo_before_looking
    assert next(two_servers.run(range(100))).difference.kind == "contents"


def test_a_difference_is_shrunk_and_replayed(two_servers):
    side = two_servers.sides[1]
    send = side.send
    side.send = lambda request: send(replace(request, sql=request.sql.replace("max(", "min(")))
    findings = list(two_servers.run(range(300)))
    finding = max(findings, key=lambda finding: len(finding.request.sql))
    small = shrink(two_servers, finding)
    assert "max(" in small.request.sql
    assert len(small.request.sql) < len(finding.request.sql) / 2
    [again] = two_servers.run([finding.number])
    assert again.request == finding.request
