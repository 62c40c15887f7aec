"""The managed form of AcceleratedNode."""

import gc
from typing import Any

from rclpy.lifecycle import LifecycleNodeMixin, TransitionCallbackReturn

from accel_ros.errors import AccelError
from accel_ros.ros.node import AcceleratedNode


class AcceleratedLifecycleNode(LifecycleNodeMixin, AcceleratedNode):
    """Opens the device on configure, subscribes while it is active, and frees everything on cleanup."""

    _starts_active = False

    def __init__(self, node_name: str, **options: Any) -> None:
        AcceleratedNode.__init__(self, node_name, **options)
        LifecycleNodeMixin.__init__(self)
        self._loaded: set[str] = set()
        self._followed = 0

    def load(self) -> None:
        """Loads kernels and calls `accelerate`. The attributes that it adds are deleted on cleanup."""
        raise NotImplementedError

    def on_configure(self, state: Any) -> TransitionCallbackReturn:
        before = set(vars(self))
        self._followed = len(self._settings.followers)
        try:
            self._open()
            try:
                self.load()
            finally:
                self._loaded = set(vars(self)) - before
        except AccelError as error:
            self.get_logger().error(str(error))
            self._unload()
            return TransitionCallbackReturn.FAILURE
        return super().on_configure(state)

    def on_activate(self, state: Any) -> TransitionCallbackReturn:
        self._endpoints.set_active(True)
        return super().on_activate(state)

    def on_deactivate(self, state: Any) -> TransitionCallbackReturn:
        self._endpoints.set_active(False)
        return super().on_deactivate(state)

    def on_cleanup(self, state: Any) -> TransitionCallbackReturn:
        self._unload()
        return super().on_cleanup(state)

    def on_shutdown(self, state: Any) -> TransitionCallbackReturn:
        self._unload()
        return super().on_shutdown(state)

    def _unload(self) -> None:
        self._endpoints.set_active(False)
        self._close(timeout=1)
        del self._settings.followers[self._followed :]
        while self._loaded:
            delattr(self, self._loaded.pop())
        self.status.values["device"] = "none"
        gc.collect()  # a runtime and its kernels refer to each other
