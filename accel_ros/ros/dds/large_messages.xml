<?xml version="1.0" encoding="UTF-8"?>
<!-- Fast DDS for camera-sized messages: whole frames fit in shared memory, and UDP still reaches other hosts. -->
<dds xmlns="http://www.eprosima.com">
  <profiles>
    <transport_descriptors>
      <transport_descriptor>
        <transport_id>accel_ros_shm</transport_id>
        <type>SHM</type>
        <segment_size>67108864</segment_size>
        <port_queue_capacity>4096</port_queue_capacity>
      </transport_descriptor>
      <transport_descriptor>
        <transport_id>accel_ros_udp</transport_id>
        <type>UDPv4</type>
      </transport_descriptor>
    </transport_descriptors>
    <participant profile_name="accel_ros" is_default_profile="true">
      <rtps>
        <userTransports>
          <transport_id>accel_ros_shm</transport_id>
          <transport_id>accel_ros_udp</transport_id>
        </userTransports>
        <useBuiltinTransports>false</useBuiltinTransports>
      </rtps>
    </participant>
  </profiles>
</dds>
