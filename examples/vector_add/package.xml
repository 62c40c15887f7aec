<?xml version="1.0"?>
<package format="3">
  <name>vector_add</name>
  <version>0.1.0</version>
  <description>The smallest package with a kernel: it adds two vectors.</description>
  <maintainer email="maintainers@accel-ros.example">The accel_ros maintainers</maintainer>
  <license>Apache-2.0</license>

  <depend>accel_ros</depend>

  <export>
    <build_type>ament_python</build_type>
    <accel_ros manifest="accel.yaml"/>
  </export>
</package>
