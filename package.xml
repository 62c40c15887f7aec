<?xml version="1.0"?>
<package format="3">
  <name>accel_ros</name>
  <version>0.1.0</version>
  <description>Declare a kernel once, build it for every accelerator, and run it from ROS 2 nodes.</description>
  <maintainer email="maintainers@accel-ros.example">The accel_ros maintainers</maintainer>
  <license>Apache-2.0</license>

  <buildtool_depend>python3-setuptools</buildtool_depend>
  <buildtool_export_depend>python3-colcon-common-extensions</buildtool_export_depend>

  <!-- A C++ package compiles our library's source. -->
  <build_export_depend>libssl-dev</build_export_depend>
  <build_export_depend>nlohmann-json-dev</build_export_depend>
  <build_export_depend>ocl-icd-opencl-dev</build_export_depend>
  <build_export_depend>opencl-headers</build_export_depend>

  <!-- rosdep has no key for pyopencl or for an OpenCL driver, so docs/install.md installs those. -->
  <exec_depend>binutils</exec_depend>
  <exec_depend>builtin_interfaces</exec_depend>
  <exec_depend>composition_interfaces</exec_depend>
  <exec_depend>diagnostic_msgs</exec_depend>
  <exec_depend>geometry_msgs</exec_depend>
  <exec_depend>launch</exec_depend>
  <exec_depend>launch_ros</exec_depend>
  <exec_depend>launch_xml</exec_depend>
  <exec_depend>lifecycle_msgs</exec_depend>
  <exec_depend>python3-matplotlib</exec_depend>
  <exec_depend>python3-numpy</exec_depend>
  <exec_depend>python3-opencv</exec_depend>
  <exec_depend>python3-tqdm</exec_depend>
  <exec_depend>python3-yaml</exec_depend>
  <exec_depend>rcl_interfaces</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>std_msgs</exec_depend>
  <exec_depend>std_srvs</exec_depend>
  <exec_depend>stereo_msgs</exec_depend>
  <exec_depend>tf2_msgs</exec_depend>
  <exec_depend>tf2_ros_py</exec_depend>
  <exec_depend>vision_msgs</exec_depend>

  <export>
    <build_type>ament_python</build_type>
    <accel_ros manifest="accel_ros/**/accel.yaml"/>
  </export>
</package>
