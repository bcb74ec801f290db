"""Each file in tests/sql must give the same replies on the cluster as on one plain server."""

import pytest

from harness import sql_file


@pytest.mark.parametrize("mode", ["simple", "extended"])
@pytest.mark.parametrize("path", sorted(sql_file.FOLDER.glob("*.sql")), ids=lambda path: path.stem)
def test_file(twins, path, mode):
    if failures := sql_file.run(twins, path, mode):
        pytest.fail("\n\n".join(failures[:20]), pytrace=False)


def test_the_harness_notices_faults(twins, tmp_path):
    path = tmp_path / "faults.sql"
    path.write_text(
        "SELECT inet_server_port();\n"
        "SELEC 1;\n"
        "SELECT 1;\n"
        "-- @refused\nSELECT 1;\n"
        "-- @error 22012\nSELECT 1;\n"
    )
    places = [failure.split(": ")[0] for failure in sql_file.run(twins, path)]
    assert places == [f"faults.sql:{line}" for line in (1, 2, 5, 7)]
