<launch>
  <arg name="depth" default="camera/depth/image_rect_raw" description="Its camera_info lies beside it"/>
  <arg name="device" default="" description="A device selector, such as cpu or gpu"/>

  <node pkg="accel_ros" exec="pipeline" name="obstacles" output="screen">
    <param name="pipeline" value="obstacles/depth"/>
    <param name="device" value="$(var device)" type="str"/>
    <remap from="depth" to="$(var depth)"/>
  </node>
</launch>
