from ros_rig import rig as rig
