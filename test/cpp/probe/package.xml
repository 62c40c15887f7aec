<?xml version="1.0"?>
<package format="3">
  <name>probe</name>
  <version>0.0.0</version>
  <description>Calls the C++ library for the tests.</description>
  <maintainer email="maintainers@accel-ros.example">The accel_ros maintainers</maintainer>
  <license>Apache-2.0</license>
  <depend>accel_ros</depend>
  <export>
    <build_type>ament_cmake</build_type>
    <accel_ros manifest="accel.yaml"/>
  </export>
</package>
