import pytest

from _pursuit.output.directory import OutputDirectory
from _pursuit.output.guard import OverwriteGuard
from _pursuit.output.manifest import RunManifest
from _pursuit.storage import FileFormat


def write_file(directory, run, **options):
    OverwriteGuard(directory / "result.txt", **options).write_file(run.encode())


def write_results(directory, run, **options):
    outputs = OutputDirectory(directory, **options)
    outputs.reserve(["result.txt"], run)
    outputs.write({"result.txt": run.encode()})


def write_run(directory, run, overwrite=False, input_files=()):
    file_names = ["run.json", "result.txt"]
    manifest = RunManifest(FileFormat("run", 1), file_names, {"name": run}, {}, input_files)
    with manifest.lock(directory, overwrite) as target:
        (target / "result.txt").write_text(run)
        if target != directory:
            manifest.commit_staged_files(directory)


@pytest.mark.parametrize("write", [write_file, write_results, write_run])
def test_every_kind_of_destination_follows_the_same_rules(tmp_path, write):
    file = tmp_path / "result.txt"
    write(tmp_path, "first")
    write(tmp_path, "first")
    with pytest.raises(FileExistsError, match="Choose another destination, or pass --overwrite"):
        write(tmp_path, "second")
    with pytest.raises(FileExistsError, match="would replace the input file"):
        write(tmp_path, "second", overwrite=True, input_files=[file])
    assert file.read_text() == "first"
    write(tmp_path, "second", overwrite=True)
    assert file.read_text() == "second"
    file.unlink()
    file.mkdir()
    with pytest.raises(IsADirectoryError, match=r"result\.txt is a directory"):
        write(tmp_path, "third", overwrite=True)


@pytest.mark.parametrize("name, pattern", [("a.png", "a-{}.png"), ("rate0.1", "rate0.1-{}")])
def test_a_default_path_is_numbered_until_it_has_no_conflict(tmp_path, name, pattern):
    contents = (b"first", b"second", b"third", b"second")
    paths = [OverwriteGuard(tmp_path / name, is_default=True).write_file(c) for c in contents]
    assert [path.name for path in paths] == [name, *map(pattern.format, (2, 3, 2))]


def test_a_file_that_was_edited_or_appeared_during_the_run_is_kept(tmp_path):
    outputs = OutputDirectory(tmp_path / "out")
    outputs.reserve(["a"], "run")
    outputs.write({"a": b"result"})
    (tmp_path / "out/a").write_bytes(b"edited")
    assert outputs.write({"a": b"result"}) == [tmp_path / "out-2/a"]
    assert (tmp_path / "out/a").read_bytes() == b"edited"
