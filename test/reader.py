"""Follows a page of the manual from its own text, as its reader would.

- A block whose first line is a comment with a file's name is saved as that file, or appended to it.
- An `sh` block is run. One that starts a node is left to the test, which must talk to the node.
- Each line of a `text` block after an `sh` block must be in what that printed. `...` stands for a path.
"""

import re
import subprocess
import sys
from pathlib import Path

CHECKOUT = Path(__file__).parents[1]
NAMES_A_FILE = re.compile(r"(?:#|//|<!--) (append to )?([\w/.]+\.\w+)(?: -->)?\n")
STARTS_A_NODE = re.compile(r"ros2 launch|--ros-args")


class Reader:
    """Keeps its folder and variables from one block to the next, as a terminal does."""

    def __init__(self, page, folder, env):
        self.blocks = re.findall(r"```(\w+)\n(.*?)```", (CHECKOUT / "docs" / page).read_text(), re.DOTALL)
        self.state = folder / "state"
        path = f"{Path(sys.executable).parent}:{env['PATH']}"
        self.env = env | {"PWD": str(folder), "PATH": path, "CHECKOUT": str(CHECKOUT)}
        self.printed = []  # by each `sh` block so far

    def follow(self):
        """Works through the page up to the next block that starts a node, and returns that, or else None."""
        while self.blocks:
            language, block = self.blocks.pop(0)
            if named := NAMES_A_FILE.match(block):
                with Path(self.env["PWD"], named[2]).open("a" if named[1] else "w") as file:
                    file.write(block)
            elif language == "sh" and STARTS_A_NODE.search(block):
                return block
            elif language == "sh":
                self.run(block)
            elif language == "text" and self.printed:
                for line in block.splitlines():
                    assert line.removeprefix("...") in self.printed[-1], self.printed[-1]
        return None

    def run(self, block):
        command = ["bash", "-ec", f'{block}env -0 > "$0"', self.state]
        done = subprocess.run(command, cwd=self.env["PWD"], env=self.env, text=True, capture_output=True)
        assert done.returncode == 0, block + done.stdout + done.stderr
        self.printed.append(done.stdout)
        self.env = dict(pair.split("=", 1) for pair in self.state.read_text().split("\0")[:-1])

    def start(self, rig, block):
        """As in a second terminal. The caller stops the process."""
        return rig.run(["bash", "-c", f'cd "$0" && exec env {block}', self.env["PWD"]], self.env)
