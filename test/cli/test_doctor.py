from workspaces import write

from accel_ros.cli.doctor import gpus_without_driver


def test_a_gpu_that_opencl_does_not_list_gets_its_fix(tmp_path):
    slots = {
        "03:00.0/class": "0x030000",
        "03:00.0/vendor": "0x1002",
        "04:00.0/class": "0x020000",
        "04:00.0/vendor": "0x8086",
    }
    pci = write(tmp_path / "pci", slots)
    (finding,) = gpus_without_driver(pci, tmp_path)
    assert "kfd is missing" in finding.detail
    (tmp_path / "kfd").touch()
    (finding,) = gpus_without_driver(pci, tmp_path)
    assert (finding.subject, finding.detail) == (
        "GPU at 03:00.0",
        "OpenCL does not list it. Install rocm-opencl-icd.",
    )
