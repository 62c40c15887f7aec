"""Writes the Fast DDS profile that suits this host."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from accel_ros.files import cache_folder, write_atomically

SEGMENT_BYTES = 64 << 20  # the default of 512 KiB overflows in the middle of a frame
RECEIVE_BYTES = 32 << 20  # the kernel grants up to net.core.rmem_max
_SHM = f"""<type>SHM</type><segment_size>{SEGMENT_BYTES}</segment_size>
      <port_queue_capacity>4096</port_queue_capacity>"""
_UDP = f"<type>UDPv4</type><receiveBufferSize>{RECEIVE_BYTES}</receiveBufferSize>"
_LOOPBACK = "<address>127.0.0.1</address>"


@dataclass(frozen=True)
class Profile:
    shared_memory: bool = True
    udp: bool = True
    receive_by_udp: bool = False  # even from this host, while shared memory still serves for sending
    loopback: bool = False  # does the work of ROS_AUTOMATIC_DISCOVERY_RANGE=LOCALHOST

    def file(self) -> Path:
        text = self._xml().encode()
        path = cache_folder() / f"fastdds-{hashlib.sha256(text).hexdigest()[:16]}.xml"
        if not (path.exists() and path.read_bytes() == text):
            write_atomically(path, text)
        return path

    def _xml(self) -> str:
        udp, discovery, readers = _UDP, "", ""
        if self.loopback:
            udp += "<maxInitialPeersRange>32</maxInitialPeersRange>"
            udp += f"<interfaceWhiteList>{_LOOPBACK}</interfaceWhiteList>"
            discovery = f"""<builtin>
        <metatrafficUnicastLocatorList><locator/></metatrafficUnicastLocatorList>
        <initialPeersList><locator><udpv4>{_LOOPBACK}</udpv4></locator></initialPeersList>
      </builtin>"""
        if self.receive_by_udp:  # the reader of the ROS graph asks for a port of its own, and must be left to
            readers = """<data_reader profile_name="ros_discovery_info"/>
    <data_reader profile_name="accel_ros_reader" is_default_profile="true">
      <unicastLocatorList><locator><udpv4/></locator></unicastLocatorList>
    </data_reader>"""
        transports = ({"shm": _SHM} if self.shared_memory else {}) | ({"udp": udp} if self.udp else {})
        names = {name: f"<transport_id>accel_ros_{name}</transport_id>" for name in transports}
        descriptors = (
            f"<transport_descriptor>{names[n]}{t}</transport_descriptor>" for n, t in transports.items()
        )
        return f"""<?xml version="1.0" encoding="UTF-8"?>
<dds xmlns="http://www.eprosima.com">
  <profiles>
    <transport_descriptors>{"".join(descriptors)}</transport_descriptors>
    <participant profile_name="accel_ros" is_default_profile="true"><rtps>
      <userTransports>{"".join(names.values())}</userTransports>
      <useBuiltinTransports>false</useBuiltinTransports>
      {discovery}
    </rtps></participant>
    {readers}
  </profiles>
</dds>
"""
