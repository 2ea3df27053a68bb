import os
import stat

import pytest

from pcgbandit_server.errors import UserError
from pcgbandit_server.store.files import write_whole


def test_a_replaced_file_keeps_its_mode_and_a_new_one_obeys_the_umask(tmp_path):
    file, former = tmp_path / "new folder" / ("long" * 63), os.umask(0o027)
    try:
        write_whole(file, b"first")
    finally:
        os.umask(former)
    assert stat.S_IMODE(file.stat().st_mode) == 0o640
    file.chmod(0o600)
    write_whole(file, b"second")
    assert (file.read_bytes(), stat.S_IMODE(file.stat().st_mode)) == (b"second", 0o600)
    assert list(file.parent.iterdir()) == [file]


def test_a_failed_write_names_its_cause_and_leaves_no_draft(tmp_path):
    (tmp_path / "taken").mkdir()
    with pytest.raises(UserError, match=r"Cannot write .*taken: Is a directory"):
        write_whole(tmp_path / "taken", b"content")
    assert [path.name for path in tmp_path.iterdir()] == ["taken"]
