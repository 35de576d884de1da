import os
import sys
import time

from labctl.course import usercode


def test_an_edit_within_a_second_is_seen_even_in_the_shipped_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(usercode, "shipped", lambda folder: tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    path, now = tmp_path / "mine.py", time.time() + 60  # however slow the test is
    for word in ("AAA", "BBB"):
        path.write_text(f"WORD = '{word}'")
        os.utime(path, (now, now))
        assert word == usercode.load(path).WORD
    os.utime(path, (0, 0))
    assert usercode.load(path).WORD == "BBB"
    assert list(tmp_path.glob("__pycache__/mine.*"))
