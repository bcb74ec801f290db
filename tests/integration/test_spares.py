"""Rows that a shard holds without owning them, as during a move, make no difference to clients."""

import contextlib

import pytest

from fuzz import runner
from harness import sql_file
from harness.spares import Spares


@pytest.fixture
def spares(cluster):
    with contextlib.closing(Spares(cluster)) as spares:
        yield spares


@pytest.mark.parametrize("mode", ["simple", "extended"])
@pytest.mark.parametrize(
    "path", sorted(sql_file.FOLDER.glob("moving/*.sql")), ids=lambda path: path.stem
)
def test_file(twins, spares, path, mode):
    def prepare(statement):
        if "spares" in statement.directives:
            spares.refresh()

    if failures := sql_file.run(twins, path, mode, prepare):
        pytest.fail("\n\n".join(failures[:20]), pytrace=False)
