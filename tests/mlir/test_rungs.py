"""IR that is given to a pass or a command at the wrong rung."""

import pytest
from support.commands import EXAMPLES, photomask, write

ADVECTION = EXAMPLES / "advection.mlir"
MAPPED = "wafer-admit,wafer-map"


@pytest.mark.parametrize(
    ("passes", "message"),
    [
        ("wafer-map,wafer-admit", "out of order: wafer-admit comes before wafer-map"),
        (f"{MAPPED},wafer-vectorize,wafer-bufferize", "wafer-bufferize comes before wafer-vec"),
        ("check,wafer-vectorize", "out of order: this IR has not yet been through wafer-map"),
    ],
)
def test_passes_out_of_order(passes, message):
    outcome = photomask("opt", ADVECTION, "-p", passes)

    assert (outcome.status, outcome.stdout) == (1, "")
    assert message in outcome.stderr


@pytest.mark.parametrize("passes", [MAPPED, "all"])
def test_a_lowered_rung_is_no_program(tmp_path, passes):
    rung = write(tmp_path / "rung.mlir", photomask("opt", ADVECTION, "-p", passes).stdout)

    assert "this is a lowered rung" in photomask("run", rung).stderr
    assert "already been through wafer-map" in photomask("opt", rung, "-p", "check").stderr
