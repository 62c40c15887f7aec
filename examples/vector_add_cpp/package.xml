<?xml version="1.0"?>
<package format="3">
  <name>vector_add_cpp</name>
  <version>0.1.0</version>
  <description>Declares a kernel in CMake, and runs its artefact from C++ with plain OpenCL.</description>
  <maintainer email="maintainers@accel-ros.example">The accel_ros maintainers</maintainer>
  <license>Apache-2.0</license>

  <buildtool_depend>ament_cmake</buildtool_depend>
  <depend>accel_ros</depend>
  <depend>ament_index_cpp</depend>
  <depend>libssl-dev</depend>
  <depend>ocl-icd-opencl-dev</depend>

  <export>
    <build_type>ament_cmake</build_type>
  </export>
</package>
