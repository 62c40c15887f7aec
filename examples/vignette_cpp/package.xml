<?xml version="1.0"?>
<package format="3">
  <name>vignette_cpp</name>
  <version>0.1.0</version>
  <description>A component with its own kernel, which brightens a lens's dark corners, in a camera's container.</description>
  <maintainer email="maintainers@accel-ros.example">The accel_ros maintainers</maintainer>
  <license>Apache-2.0</license>

  <buildtool_depend>ament_cmake</buildtool_depend>
  <depend>accel_ros</depend>
  <depend>rclcpp</depend>
  <depend>rclcpp_components</depend>
  <depend>sensor_msgs</depend>
  <exec_depend>accel_ros_components</exec_depend>
  <exec_depend>launch_xml</exec_depend>

  <export>
    <build_type>ament_cmake</build_type>
  </export>
</package>
