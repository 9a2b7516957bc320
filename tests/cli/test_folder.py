import errno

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
