"""Keeps a range of one field, as pcl_ros's PassThrough does."""

from typing import Any

from accel_ros.errors import InputError
from accel_ros.nodes._cloud_filter import CloudFilter
from accel_ros.ros import run
from accel_ros.stages.cloud import DeviceCloud
from accel_ros.stages.cloud.functions import apply

# Each parameter's option of the stage, its default in pcl_ros, and its description.
_PARAMETERS = {
    "filter_field_name": ("field", "z", 'The field that the limits apply to; "" for none'),
    "filter_limit_min": ("min", 0.0, "The least value of that field"),
    "filter_limit_max": ("max", 1.0, "The greatest value of that field"),
    "filter_limit_negative": ("negative", False, "Keep the points outside the limits instead"),
    "keep_organized": ("keep_organized", False, "Keep the cloud's shape, with NaN for the points that go"),
}


class PassThrough(CloudFilter):
    def __init__(self) -> None:
        super().__init__("passthrough")
        for name, (_, default, description) in _PARAMETERS.items():
            self.parameter(name, default, description)
        self.on_parameters(self.configure, *_PARAMETERS)
        self.start(self.process)

    def configure(self, values: dict[str, Any]) -> None:
        options = {_PARAMETERS[name][0]: value for name, value in values.items()}
        if not options["field"]:  # then only the points that were not measured go
            options = {"keep_organized": options["keep_organized"]}
        elif not options["min"] <= options["max"]:
            raise InputError(
                f"filter_limit_min is {options['min']:g}, and filter_limit_max only {options['max']:g}"
            )
        self.options = options

    def process(self, cloud: DeviceCloud) -> DeviceCloud:
        return apply("pass_through", cloud, **self.options)


def main() -> None:
    run(PassThrough)


if __name__ == "__main__":
    main()
