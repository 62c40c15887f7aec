<?xml version="1.0" encoding="UTF-8"?>
<!-- Fast DDS where /dev/shm is small or not shared with the other nodes of the host. -->
<dds xmlns="http://www.eprosima.com">
  <profiles>
    <transport_descriptors>
      <transport_descriptor>
        <transport_id>accel_ros_udp</transport_id>
        <type>UDPv4</type>
      </transport_descriptor>
    </transport_descriptors>
    <participant profile_name="accel_ros" is_default_profile="true">
      <rtps>
        <userTransports>
          <transport_id>accel_ros_udp</transport_id>
        </userTransports>
        <useBuiltinTransports>false</useBuiltinTransports>
      </rtps>
    </participant>
  </profiles>
</dds>
