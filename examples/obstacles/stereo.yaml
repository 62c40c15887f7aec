# Two raw images in; a disparity map, a thin cloud of obstacles and a scan out.
format: 1
inputs: [left, right]
stages:
  - {op: rectify, from: left, name: left_rect}
  - {op: rectify, from: right, name: right_rect}
  - {op: disparity, from: [left_rect, right_rect], disparities: 64}
  - {op: disparity_to_depth}
  - {op: depth_to_cloud}
  # From the optical frame (z forward, y down) to the base (x forward, z up). Put your own mounting here.
  - {op: transform, translation: [0.1, 0, 0.5], rotation: [-1.5708, 0, -1.5708], frame: base_link}
  - {op: crop_box, min: [0.2, -5, -1], max: [8, 5, 2]}
  - {op: voxel_grid, leaf_size: 0.05, min_points: 2}
  # Once the mounting is right, add `ground_height: 0`, so that a table in view cannot pass for the floor.
  - {op: remove_ground, name: obstacles}
  # Keep the angles within the camera's view: an empty bin tells a costmap that the way is clear.
  - {op: laser_scan, name: scan, angle_min: -0.5, angle_max: 0.5, angle_increment: 0.03, range_max: 8}
outputs: [disparity, obstacles, scan]
