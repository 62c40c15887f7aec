<?xml version="1.0"?>
<package format="3">
  <name>obstacles</name>
  <version>0.1.0</version>
  <description>From a stereo or depth camera to a cloud and a scan of obstacles, as one pipeline.</description>
  <maintainer email="maintainers@accel-ros.example">The accel_ros maintainers</maintainer>
  <license>Apache-2.0</license>

  <depend>accel_ros</depend>
  <exec_depend>stereo_msgs</exec_depend>

  <export>
    <build_type>ament_python</build_type>
    <accel_ros manifest="accel.yaml"/>
  </export>
</package>
