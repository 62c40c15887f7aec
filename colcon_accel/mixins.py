"""`colcon build --mixin FIRMWARE`, with no mixin file to install or register."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from colcon_core.argument_parser import ArgumentParserDecoratorExtensionPoint


class FirmwareMixins(ArgumentParserDecoratorExtensionPoint):
    """Mixins are resolved while arguments are parsed, so this is the last moment to add some."""

    def decorate_argument_parser(self, *, parser: Any) -> Any:
        if any(word.partition("=")[0] == "--mixin" for word in sys.argv):
            with suppress(ImportError):  # without colcon-mixin there is no such flag
                _register()
        return parser


def _register() -> None:
    from colcon_mixin.mixin import get_mixins

    from accel_ros.workspace import index
    from accel_ros.workspace.package import in_source_tree

    mixins = get_mixins()[("build",)]
    for name in index.firmware(in_source_tree(Path.cwd())):
        mixins.setdefault(name, {"accel-firmware": [name]})
