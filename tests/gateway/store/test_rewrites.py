"""The quick form of `benchmarks/faults/rewrites.py`."""

import pytest

from gateway.cli import app
from tests.harness.disks import filled, small_disk
from tests.harness.rewrites import JOBS, Scene


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    return Scene(tmp_path_factory.mktemp("scene"), size=20)


@pytest.mark.parametrize("job", JOBS)
def test_a_write_that_fails_part_way_leaves_the_store_whole(scene, tmp_path, job):
    size = scene.lay_out(tmp_path, job)
    assert scene.attempt(tmp_path, job, largest_file=size // 2) == "refused"
    scene.check(tmp_path, job, "refused")


@pytest.mark.parametrize(("job", "stage"), [("forget", 2), ("forget", 8), ("convert", 2)])
def test_a_job_that_is_killed_can_be_finished(scene, tmp_path, job, stage):
    scene.lay_out(tmp_path, job)
    assert scene.attempt(tmp_path, job, killed_at=stage) == "killed"
    scene.check(tmp_path, job, "killed")


def test_with_too_little_room_nothing_is_begun_and_the_need_is_named(scene, tmp_path, capsys):
    with small_disk(tmp_path / "disk", megabytes=32) as disk:
        scene.lay_out(data := disk / "data", "forget")
        before = (data / "causeway.duckdb").read_bytes()
        with filled(disk / "ballast"):
            for command in (["forget", "--user", "ann"], ["backup", str(disk / "saved.duckdb")]):
                assert app.run([*command, "--data", str(data)]) == 1
                assert "MiB free in" in capsys.readouterr().err
        assert (data / "causeway.duckdb").read_bytes() == before
