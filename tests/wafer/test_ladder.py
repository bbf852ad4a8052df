"""Every rung is as recorded, reads back, and can be lowered on from its text alone.

To record a change: UPDATE_GOLDEN=1 pytest tests/wafer/test_ladder.py
"""

import os
import re
from functools import cache
from pathlib import Path

import pytest
from support.accuracy import assert_close
from support.tangled_stencils import tangled_program
from support.wafer import CONTEXT, checked, lower, random_arrays, run, run_lowered

from photomask.backends.wafer import PASSES
from photomask.backends.wafer.emit.folder import folder_of
from photomask.backends.wafer.lowering.chunk import Chunk
from photomask.backends.wafer.lowering.mapping import MapGrid
from photomask.errors import PhotomaskError
from photomask.frontends import mlir

GOLDEN = Path(__file__).parent / "golden"
RUNGS = [kind.name for kind in PASSES]
SETTINGS = [Chunk(4)]


@cache
def wave():
    return mlir.load(GOLDEN / "wave.mlir")


@cache
def rung(name):
    return lower(wave(), *SETTINGS, until=name)


def reread(text):
    return mlir.parse(str(text), "rung.mlir", CONTEXT)


def assert_as_recorded(name, text):
    path = GOLDEN / name
    if os.environ.get("UPDATE_GOLDEN"):
        path.write_text(text)
    assert text == path.read_text()


def without_source_lines(folder):
    return {name: re.sub(r"  // \S+:\d+", "", text) for name, text in folder.items()}


@pytest.mark.parametrize("name", RUNGS)
def test_rung_is_as_recorded(name):
    assert_as_recorded(f"{RUNGS.index(name) + 1:02}-{name}.mlir", f"{rung(name)!s}\n")


@pytest.mark.parametrize("name", ["layout.csl", "pe.csl", "program.json"])
def test_file_is_as_recorded(name):
    assert_as_recorded(name, folder_of(rung(RUNGS[-1]))[name])


def test_the_recorded_program_is_right():
    arrays = random_arrays(wave())
    actual = run_lowered(rung(RUNGS[-1]), arrays)
    for name, expected in run(wave(), arrays, "ref").items():
        assert_close(actual[name], expected)


@pytest.mark.parametrize("name", RUNGS)
def test_lowering_resumes_from_the_text_of_a_rung(name):
    resumed = lower(reread(rung(name)), *SETTINGS, skip=PASSES[: RUNGS.index(name) + 1])
    expected = folder_of(rung(RUNGS[-1]))
    assert without_source_lines(folder_of(resumed)) == without_source_lines(expected)


@pytest.mark.parametrize("seed", range(100, 103))
def test_a_program_survives_being_text_between_all_passes(seed):
    text, rank = tangled_program(seed)
    module = source = checked(text)
    tiles = MapGrid(tile=(3, 2)[:rank])
    for kind in PASSES:
        module = lower(module, tiles, skip=[other for other in PASSES if other is not kind])
        text = str(module)
        module = reread(text)
        assert str(module) == text
    arrays = random_arrays(source, seed)
    actual = run_lowered(module, arrays)
    for name, expected in run(source, arrays, "ref").items():
        assert_close(actual[name], expected)


@pytest.mark.parametrize(
    ("name", "old", "new", "complaint"),
    [
        ("wafer-map", "axes [0, 1]", "axes [0, 0]", "distinct axes"),
        ("insert-exchanges", "[-2,-1]x[0,1]", "[-2,0]x[0,1]", "within one neighbour"),
        ("wafer-bufferize", "<[0, 0, 1]>", "<[0, 0, 2]>", "not within the buffer"),
        ("wafer-bufferize", '"east"', '"up"', "a heading is one of"),
        ("wafer-gather", "[2 : i64]", "[0 : i64]", "a positive distance"),
        ("wafer-vectorize", '"fmacs"', '"fadds"', "no instruction"),
        ("wafer-chunk", 'shift "north"', 'shift "south"', "at most once each way"),
        ("wafer-route", "colors 0, 1", "colors 1, 1", "their own colours"),
        ("wafer-tasks", "goto @step_loop", "goto @nowhere", "not a stage"),
        ("wafer-to-csl", 'csl.name "inside"', 'csl.name "outside"', "outside is not declared"),
    ],
)
def test_a_damaged_rung_does_not_verify(name, old, new, complaint):
    with pytest.raises(PhotomaskError, match=complaint):
        reread(str(rung(name)).replace(old, new))
