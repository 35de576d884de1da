"""Someone who takes an exercise by hand, at an 80 by 24 terminal."""

import fcntl
import os
import pty
import re
import select
import struct
import termios

PROMPT = re.compile(r"(\) > |to stop > |\[y/N\]: |\(Enter for more\) )\Z")


class Learner:
    def __init__(self, start, shell):
        """`start` begins labctl with the given `env` and streams, and `shell` runs a script in the other terminal."""
        self.shell = shell
        self.terminal, theirs = pty.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", 24, 80, 0, 0))
        env = {"TERM": "dumb", "COLUMNS": "80", "LINES": "24"}
        self.process = start(env=env, stdin=theirs, stdout=theirs, stderr=theirs)
        os.close(theirs)
        self.screen = self.read()

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self.terminal)

    def read(self):
        """Up to the next question or task, or to the end."""
        shown = ""
        while not (found := PROMPT.search(shown)) or "more" in found[0]:
            if found:
                shown += "\n"
                os.write(self.terminal, b"\n")
            assert select.select([self.terminal], [], [], 180)[0], shown
            try:
                shown += os.read(self.terminal, 1 << 16).decode(errors="replace")
                shown = re.sub(r"\x1b\[[\d;?]*[a-zA-Z]|\r", "", shown)  # a code can come in two parts
            except OSError:
                break
        print(shown, end="")
        return shown

    def types(self, line=""):
        os.write(self.terminal, f"{line}\n".encode())
        self.screen = self.read()
        return " ".join(self.screen.split())

    def gives_up_on_questions(self):
        while "(Enter: check" not in self.screen and self.screen.endswith("> "):
            self.types("?")

    def follows_the_hints(self):
        while not re.search(r"Hint (\d) of \1", self.types("h")):
            assert "Hint" in self.screen
        self.shell(re.search(r"(?s)Hint \d of \d\. *\n(.*)\n +\(Enter", self.screen)[1].replace("(Enter for more)", ""))
        assert re.search(r"Done\.|The flags are in place", self.types())
