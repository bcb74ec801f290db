"""A short run of scripts/faults."""

from pathlib import Path

import pytest

from harness.process import SHOAL, run


@pytest.mark.timeout(400)
def test_every_kind_of_fault_leaves_a_sound_history():
    script = Path(__file__).parents[2] / "scripts" / "faults"
    output = run([script, "--count", 12, "--long", 0], {"SHOAL_BINARY": str(SHOAL)}).stdout
    kinds = ["crash_server", "freeze_server", "disconnect_server", "fill_disk", "fail_over"]
    assert all(kind in output for kind in [*kinds, "kill_router", "freeze_router", "stop_router"])
    assert "The history is sound" in output
