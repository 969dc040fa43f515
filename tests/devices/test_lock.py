import os
import tempfile

import pytest

from harness.devices.lock import lock_device, lock_path


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file to another user")
def test_a_lock_that_another_user_once_held_is_free_and_anyone_may_take_it(tmp_path, monkeypatch):
    tmp_path.chmod(0o1777)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    lock_device("phone", "serial").release()
    path = lock_path("serial")
    os.chown(path, 1234, 1234)
    lock = lock_device("phone", "serial")
    assert lock.is_locked and (path.parent.stat().st_mode & 0o7777, path.stat().st_mode & 0o777) == (0o777, 0o666)
    lock.release()
