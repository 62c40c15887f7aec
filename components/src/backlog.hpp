// Holds the frames that wait for a flow: pairs them, finds their CameraInfo, and sheds an overload.
// The rules are those of accel_ros/ros/flow/backlog.py.
#pragma once

#include <condition_variable>
#include <deque>
#include <optional>
#include <sensor_msgs/msg/camera_info.hpp>
#include <vector>

#include "frame.hpp"
#include "status.hpp"

namespace accel_ros::components {

using CameraInfo = sensor_msgs::msg::CameraInfo;

/// One frame of each input, and its CameraInfo or null.
struct Group {
  std::vector<Frame> frames;
  std::vector<CameraInfo::ConstSharedPtr> infos;
  Clock::time_point arrived;
};

/// Any thread may add, and one takes.
class Backlog {
 public:
  struct Settings {
    std::size_t size;  // frames that may wait on each input
    double slop;       // seconds that paired stamps may differ by
    bool waits;        // whether every frame waits for its turn
  };

  /// `has_camera` says for each input whether it comes with a CameraInfo.
  Backlog(const std::vector<bool>& has_camera, const Settings& settings, Status& status);

  void add(std::size_t input, Frame frame);
  void add(std::size_t input, CameraInfo::ConstSharedPtr info);

  /// Waits for the next group. Nothing means that the backlog is closed.
  std::optional<Group> take();

  /// Says whether the taker is waiting for a plan, which is then the cause of what is dropped.
  void set_planning(bool planning);
  /// Drops the frames. CameraInfo messages stay, since they may never be sent again.
  void clear();
  void close();

  Clock::time_point paired_at();

 private:
  struct Stream {
    bool has_camera = false;
    std::deque<Frame> unpaired;
    std::deque<std_msgs::msg::Header> history;  // of the latest frames
    std::deque<CameraInfo::ConstSharedPtr> infos;
    bool in_step = false;   // whether the last frame's CameraInfo had its stamp
    bool misnamed = false;  // whether it had another frame_id

    CameraInfo::ConstSharedPtr info_for(const Frame& frame) const;
    double period() const;
  };

  void pair(std::size_t input);
  bool is_full() const;
  void shed();
  /// When the group has waited long enough for its own CameraInfo; never, while there is none at all.
  Clock::time_point due(const Group& group) const;
  /// False if the only CameraInfo is another camera's.
  bool add_infos(Group& group);

  const Settings settings_;
  Status& status_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Stream> streams_;
  std::deque<Group> ready_;
  Clock::time_point paired_at_ = Clock::now();
  Clock::time_point caught_up_at_ = Clock::now();
  bool overloaded_ = false;
  bool planning_ = false;
  bool closed_ = false;
};

}  // namespace accel_ros::components
