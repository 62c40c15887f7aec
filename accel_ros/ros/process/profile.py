"""Writes the Fast DDS profile that suits this host."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

from accel_ros.files import cache_folder, write_if_changed

SEGMENT_BYTES = 64 << 20  # the default of 512 KiB overflows in the middle of a frame
RECEIVE_BYTES = 32 << 20  # the kernel grants up to net.core.rmem_max
MAX_HISTORY = 128  # messages that a KEEP_ALL subscription holds before its publisher has to; else 5,000
VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")
_PREFIX = "accel_ros-fastdds-"
_SHM = f"""<type>SHM</type><segment_size>{SEGMENT_BYTES}</segment_size>
      <port_queue_capacity>4096</port_queue_capacity>"""
_UDP = f"<type>UDPv4</type><receiveBufferSize>{RECEIVE_BYTES}</receiveBufferSize>"
_LOOPBACK = "<address>127.0.0.1</address>"


@dataclass(frozen=True)
class DdsProfile:
    shared_memory: bool = True
    udp: bool = True
    receive_by_udp: bool = False  # even from this host, while shared memory still serves for sending
    loopback: bool = False  # does the work of ROS_AUTOMATIC_DISCOVERY_RANGE=LOCALHOST

    def file(self) -> Path:
        text = self._xml().encode()
        path = cache_folder() / f"{_PREFIX}{hashlib.sha256(text).hexdigest()[:16]}.xml"
        write_if_changed(path, text)
        return path

    def _xml(self) -> str:
        udp = _UDP
        discovery = locators = ""
        if self.loopback:
            udp += "<maxInitialPeersRange>32</maxInitialPeersRange>"
            udp += f"<interfaceWhiteList>{_LOOPBACK}</interfaceWhiteList>"
            discovery = f"""<builtin>
        <metatrafficUnicastLocatorList><locator/></metatrafficUnicastLocatorList>
        <initialPeersList><locator><udpv4>{_LOOPBACK}</udpv4></locator></initialPeersList>
      </builtin>"""
        if self.receive_by_udp:
            locators = "<unicastLocatorList><locator><udpv4/></locator></unicastLocatorList>"
        transports = {}
        if self.shared_memory:
            transports["shm"] = _SHM
        if self.udp:
            transports["udp"] = udp
        names = {name: f"<transport_id>accel_ros_{name}</transport_id>" for name in transports}
        descriptors = (
            f"<transport_descriptor>{names[n]}{t}</transport_descriptor>" for n, t in transports.items()
        )
        # The reader of the ROS graph asks for a port of its own, so it has a profile of its own.
        return f"""<?xml version="1.0" encoding="UTF-8"?>
<dds xmlns="http://www.eprosima.com">
  <profiles>
    <transport_descriptors>{"".join(descriptors)}</transport_descriptors>
    <participant profile_name="accel_ros" is_default_profile="true"><rtps>
      <userTransports>{"".join(names.values())}</userTransports>
      <useBuiltinTransports>false</useBuiltinTransports>
      {discovery}
    </rtps></participant>
    <data_reader profile_name="ros_discovery_info"/>
    <data_reader profile_name="accel_ros_reader" is_default_profile="true">
      <topic><resourceLimitsQos><max_samples>{MAX_HISTORY}</max_samples></resourceLimitsQos></topic>
      {locators}
    </data_reader>
  </profiles>
</dds>
"""


def limits_history() -> bool:
    """Whether this process runs on such a profile."""
    return any(Path(os.environ.get(name, "")).name.startswith(_PREFIX) for name in VARIABLES)
