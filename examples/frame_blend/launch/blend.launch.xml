<launch>
  <arg name="device" default="" description="A device selector, such as cpu or gpu"/>
  <arg name="weight" default="0.5" description="The second image's share"/>

  <node pkg="frame_blend" exec="blend" output="screen">
    <param name="device" value="$(var device)" type="str"/>
    <param name="weight" value="$(var weight)" type="float"/>
  </node>
</launch>
