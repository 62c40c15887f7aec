from rclpy.logging import get_logger

from accel_ros.ros.status import RECENT_FRAMES, Status


def test_a_phase_that_no_longer_runs_shows_no_time():
    status = Status(get_logger("test"))

    def download_ms():
        return next(float(item.value) for item in status.report("", {}).values if item.key == "download_ms")

    status.took("download", 1.0, 1.001)
    status.count("processed", RECENT_FRAMES)
    assert download_ms() > 0
    status.count("processed")
    assert download_ms() == 0


def test_the_message_says_when_frames_still_run_on_the_generic_kernel():
    status = Status(get_logger("test"))
    messages = []
    for tuned in (False, True):
        status.values["tuned"] = tuned
        status.count("processed")
        messages.append(status.report("", {}).message)
    assert "still on the generic kernel" in messages[0] and messages[1] == "OK"
