<launch>
  <arg name="left" default="left/image_raw" description="Its camera_info lies beside it"/>
  <arg name="right" default="right/image_raw" description="Its camera_info lies beside it"/>
  <arg name="device" default="" description="A device selector, such as cpu or gpu"/>

  <node pkg="accel_ros" exec="pipeline" name="obstacles" output="screen">
    <param name="pipeline" value="obstacles/stereo"/>
    <param name="device" value="$(var device)" type="str"/>
    <remap from="left" to="$(var left)"/>
    <remap from="right" to="$(var right)"/>
  </node>
</launch>
