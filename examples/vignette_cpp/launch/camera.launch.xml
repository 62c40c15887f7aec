<!-- A camera's container: image_raw to image_even, image_rect and resize/image_raw, all under /camera. -->
<launch>
  <arg name="device" default="auto" description="A device selector"/>

  <node_container pkg="rclcpp_components" exec="component_container" name="container" namespace="camera">
    <!-- Without these, glibc maps and unmaps the memory of every frame. -->
    <env name="MALLOC_MMAP_THRESHOLD_" value="33554432"/>
    <env name="MALLOC_TRIM_THRESHOLD_" value="134217728"/>

    <!-- This camera publishes a pattern. Put your driver's component in its place. -->
    <composable_node pkg="accel_ros_components" plugin="accel_ros::bench::Camera" name="camera" namespace="camera">
      <param name="width" value="640"/>
      <param name="height" value="480"/>
      <extra_arg name="use_intra_process_comms" value="true"/>
    </composable_node>

    <composable_node pkg="vignette_cpp" plugin="vignette_cpp::VignetteNode" name="vignette" namespace="camera">
      <param name="device" value="$(var device)"/>
      <remap from="image" to="image_raw"/>
      <extra_arg name="use_intra_process_comms" value="true"/>
    </composable_node>

    <composable_node pkg="accel_ros_components" plugin="accel_ros::RectifyNode" name="rectify" namespace="camera">
      <param name="device" value="$(var device)"/>
      <remap from="image" to="image_even"/>
    </composable_node>

    <composable_node pkg="accel_ros_components" plugin="accel_ros::ResizeNode" name="resize" namespace="camera">
      <param name="device" value="$(var device)"/>
      <param name="scale_width" value="0.5"/>
      <param name="scale_height" value="0.5"/>
      <remap from="image/image_raw" to="image_rect"/>
    </composable_node>
  </node_container>
</launch>
