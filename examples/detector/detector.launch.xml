<launch>
  <arg name="pipeline" default="out/detr/detr.yaml" description="A file, or package/name"/>
  <arg name="image" default="camera/image_raw"/>
  <arg name="device" default="" description="A device selector, such as cpu or cuda"/>

  <node pkg="accel_ros" exec="pipeline" name="detector" output="screen">
    <param name="pipeline" value="$(var pipeline)"/>
    <param name="device" value="$(var device)" type="str"/>
    <remap from="image" to="$(var image)"/>
  </node>
</launch>
