<?xml version="1.0"?>
<package format="3">
  <name>acme_firmware</name>
  <version>0.1.0</version>
  <description>A vendor's package: it adds the target acme, and its own version of vector_add/vadd.</description>
  <maintainer email="maintainers@accel-ros.example">The accel_ros maintainers</maintainer>
  <license>Apache-2.0</license>

  <buildtool_depend>ament_cmake</buildtool_depend>
  <depend>accel_ros</depend>
  <depend>vector_add</depend>

  <export>
    <build_type>ament_cmake</build_type>
    <accel_ros firmware="firmware/firmware.yaml" manifest="accel.yaml"/>
  </export>
</package>
