import errno
import itertools
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import pytest

import ergodica as eg
from ergodica.cli.folder import Folder


def writing(text):
    return lambda path: path.write_text(text)


def disk_full(path):
    path.write_text("half")
    raise OSError(errno.ENOSPC, "No space left on device")


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def test_a_new_folder_is_made_only_when_there_is_something_to_write(tmp_path):
    folder = Folder(tmp_path / "new/deep")
    folder.check(["fit"])
    assert not contents(tmp_path)
    folder.write({"fit": writing("a")})
    assert contents(folder.path) == {"fit": "a"}


def test_results_are_replaced_only_on_request_and_only_together(tmp_path):
    (tmp_path / "notes").write_text("mine")
    Folder(tmp_path).write({"fit": writing("old"), "page": writing("old")})
    with pytest.raises(eg.FileError, match="--overwrite"):
        Folder(tmp_path).write({"fit": writing("new")})
    with pytest.raises(eg.FileError, match="No space left"):
        Folder(tmp_path, overwrite=True).write({"fit": writing("new"), "page": disk_full})
    assert contents(tmp_path) == {"notes": "mine", "fit": "old", "page": "old"}
    Folder(tmp_path, overwrite=True).write({"fit": writing("new"), "page": writing("new")})
    assert contents(tmp_path) == {"notes": "mine", "fit": "new", "page": "new"}


def test_a_first_fit_is_kept_when_its_page_fails(tmp_path):
    with pytest.raises(eg.FileError, match="No space left"):
        Folder(tmp_path).write({"fit": writing("new"), "page": disk_full})
    assert contents(tmp_path) == {"fit": "new"}


@pytest.mark.parametrize("name", ["file", "file/below", "x" * 300, "."])
def test_a_place_that_cannot_be_written_is_refused_beforehand(name, tmp_path):
    (tmp_path / "file").touch()
    (tmp_path / "fit").mkdir()
    with pytest.raises(eg.FileError, match="another --out"):
        Folder(tmp_path / name, overwrite=True).check(["fit"])


NAMES = ("fit.nc", "summary.csv", "report.html")


def results(text):
    return {name: writing(text * len(name)) for name in NAMES}


def lock(monkeypatch, method, is_locked):
    """As Windows refuses a rename of, or onto, a file that Excel has open."""
    rename = getattr(Path, method)

    def refusing(source, target):
        if is_locked(source, target):
            raise PermissionError(errno.EACCES, "Access is denied")
        return rename(source, target)

    monkeypatch.setattr(Path, method, refusing)


@pytest.mark.parametrize(("locked", "absent"), list(itertools.permutations(NAMES, 2)))
def test_a_locked_file_leaves_all_as_they_were_and_is_named(locked, absent, tmp_path, monkeypatch):
    Folder(tmp_path).write(results("old"))
    (tmp_path / absent).unlink()
    before = contents(tmp_path)
    lock(monkeypatch, "replace", lambda _, target: target.name == locked)
    with pytest.raises(eg.FileError, match=f"{locked}: Access is denied.*Close any program"):
        Folder(tmp_path, overwrite=True).write(results("new"))
    assert contents(tmp_path) == before


def test_a_file_that_is_locked_already_is_refused_before_the_work(tmp_path, monkeypatch):
    Folder(tmp_path).write(results("old"))
    lock(monkeypatch, "rename", lambda source, _: source.name == "summary.csv")
    with pytest.raises(eg.FileError, match=r"summary\.csv: Access is denied.*Close any program"):
        Folder(tmp_path, overwrite=True).check(NAMES)


def test_a_mixture_that_cannot_be_undone_is_reported_as_one(tmp_path, monkeypatch):
    Folder(tmp_path).write(results("old"))
    moves = itertools.count()
    lock(monkeypatch, "replace", lambda *_: next(moves) > 0)
    with pytest.raises(eg.FileError, match="holds old and new files"):
        Folder(tmp_path, overwrite=True).write(results("new"))


@pytest.mark.parametrize(("overwrite", "kept"), [(False, "first"), (True, "second")])
@pytest.mark.parametrize("during", NAMES)
def test_two_commands_at_once_leave_the_files_of_one(during, overwrite, kept, tmp_path):
    def write_while_another_begins(path):
        second.append(pool.submit(Folder(tmp_path, overwrite).write, results("second")))
        wait(second, timeout=0.1)  # time enough to finish, if nothing held it back
        results("first")[during](path)

    second = []
    with ThreadPoolExecutor(1) as pool:
        Folder(tmp_path).write(results("first") | {during: write_while_another_begins})
    assert contents(tmp_path) == {name: kept * len(name) for name in NAMES}
    assert second[0].exception() is None if overwrite else "exists" in str(second[0].exception())


KILLED = """
import os, pathlib, sys
from ergodica.cli.folder import Folder

Folder(pathlib.Path(sys.argv[1])).write({"fit.nc": lambda path: (path.touch(), os._exit(9))})
"""


def test_a_killed_command_does_not_block_the_next_which_clears_up(tmp_path):
    assert subprocess.run([sys.executable, "-c", KILLED, tmp_path]).returncode == 9
    Folder(tmp_path).write({"fit.nc": writing("new")})
    assert contents(tmp_path) == {"fit.nc": "new"}
