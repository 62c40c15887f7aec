<?xml version="1.0"?>
<package format="3">
  <name>frame_blend</name>
  <version>0.1.0</version>
  <description>A node with its own kernel and two inputs: it blends two cameras.</description>
  <maintainer email="maintainers@accel-ros.example">The accel_ros maintainers</maintainer>
  <license>Apache-2.0</license>

  <depend>accel_ros</depend>
  <exec_depend>sensor_msgs</exec_depend>

  <export>
    <build_type>ament_python</build_type>
    <accel_ros manifest="accel.yaml"/>
  </export>
</package>
