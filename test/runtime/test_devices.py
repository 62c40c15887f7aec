import os
import random
import subprocess
import sys

from accel_ros.runtime.devices import devices, matching


def test_an_empty_list_of_drivers_is_no_list():
    code, env = "from accel_ros import Runtime; Runtime('cpu')", os.environ | {"OCL_ICD_FILENAMES": ""}
    assert subprocess.run([sys.executable, "-c", code], env=env).returncode == 0


def test_with_no_driver_the_error_names_the_fix(tmp_path):
    code = "from accel_ros import Runtime; Runtime()"
    hidden = os.environ | {"OCL_ICD_VENDORS": str(tmp_path / "none.so"), "OCL_ICD_FILENAMES": ""}
    hidden["CUDA_VISIBLE_DEVICES"] = ""
    said = subprocess.run([sys.executable, "-c", code], env=hidden, capture_output=True, text=True).stderr
    assert "DeviceError: no OpenCL driver was found" in said and "apt install pocl-opencl-icd" in said


def test_any_selector_names_devices_in_their_order():
    rng, words = (
        random.Random(0),
        ["cpu", "auto", "GPU", "uuid:", "pci:", "#", "0", "1", "-", "²", " ", "pocl"],
    )
    for _ in range(2000):
        found = matching(selector := "".join(rng.choices(words, k=rng.randint(1, 4))))
        assert found == [device for device in devices() if device in found]
        assert "#" in selector or matching(f"{selector}#0") == found[:1]
