from ros_rig import module_rig as module_rig
from ros_rig import rig as rig
