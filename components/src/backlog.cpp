#include "backlog.hpp"

#include <algorithm>
#include <cmath>

namespace accel_ros::components {

namespace {

constexpr auto kBurst = 500ms;           // a backlog that clears sooner is worked off in order
constexpr auto kCameraInfoWait = 200ms;  // the longest wait for a frame's own CameraInfo
constexpr std::size_t kKeptInfos = 512;  // they run ahead of the frames in every queue
constexpr std::size_t kHistory = 16;
// A callback cannot leave its message with the transport, so frames that wait for their turn do so here.
constexpr std::size_t kMostWaitingBytes = 1 << 30;

/// rclcpp::Time would throw on a negative stamp.
double seconds_between(const std_msgs::msg::Header& from, const std_msgs::msg::Header& to) {
  return (1.0 * to.stamp.sec - from.stamp.sec) + 1e-9 * (1.0 * to.stamp.nanosec - from.stamp.nanosec);
}

bool is_misnamed(const CameraInfo& info, const Frame& frame) {
  return !info.header.frame_id.empty() && info.header.frame_id != frame.header.frame_id;
}

std::size_t bytes_of(const Frame& frame) {
  if (const auto* message = std::get_if<ImageMessage::ConstSharedPtr>(&frame.content)) {
    return sizeof(ImageMessage) + (*message)->data.size();
  }
  const auto* image = std::get_if<DeviceImage>(&frame.content);
  return sizeof(ImageMessage) + (image ? image->pixels.nbytes() : 0);
}

}  // namespace

/// Its camera's with its stamp, or else its camera's newest, or else the newest: drivers leave frame_id
/// empty.
CameraInfo::ConstSharedPtr Backlog::Stream::info_for(const Frame& frame) const {
  auto merit = [&](const CameraInfo::ConstSharedPtr& info) {
    return 2 * (info->header.frame_id == frame.header.frame_id) + (info->header.stamp == frame.header.stamp);
  };
  CameraInfo::ConstSharedPtr best;
  for (auto info = infos.rbegin(); info != infos.rend() && !(best && merit(best) == 3); ++info) {
    if (!best || merit(*info) > merit(best)) best = *info;
  }
  return best;
}

/// The shortest recent gap, which missing frames leave alone. Infinite if there is no gap.
double Backlog::Stream::period() const {
  double shortest = INFINITY;
  for (std::size_t i = 1; i < history.size(); ++i) {
    if (double gap = seconds_between(history[i - 1], history[i]); gap > 0) shortest = std::min(shortest, gap);
  }
  return shortest;
}

Backlog::Backlog(const std::vector<bool>& has_camera, const Settings& settings, Status& status)
    : settings_(settings), status_(status), streams_(has_camera.size()) {
  for (std::size_t i = 0; i < streams_.size(); ++i) streams_[i].has_camera = has_camera[i];
}

void Backlog::add(std::size_t input, Frame frame) {
  {
    std::lock_guard lock(mutex_);
    Stream& stream = streams_[input];
    stream.history.push_back(frame.header);
    if (stream.history.size() > kHistory) stream.history.pop_front();
    stream.unpaired.push_back(std::move(frame));
    pair(input);
    if (stream.unpaired.size() > settings_.size) {
      stream.unpaired.pop_front();
      status_.drop(1, "they have no partner on another input");
    }
    if (is_full()) overloaded_ = true;
    if (overloaded_) shed();
  }
  changed_.notify_one();
}

void Backlog::add(std::size_t input, CameraInfo::ConstSharedPtr info) {
  std::lock_guard lock(mutex_);
  auto& infos = streams_[input].infos;
  infos.push_back(std::move(info));
  if (infos.size() > kKeptInfos) infos.pop_front();
  if (!ready_.empty()) changed_.notify_one();
}

/// Pairs the input's newest frame. Within half a period, no later frame can be a nearer partner.
void Backlog::pair(std::size_t input) {
  const Frame& newest = streams_[input].unpaired.back();
  auto distance = [&](const Frame& frame) { return std::abs(seconds_between(newest.header, frame.header)); };
  std::vector<std::deque<Frame>::iterator> partners;
  for (Stream& stream : streams_) {
    auto nearest =
        std::min_element(stream.unpaired.begin(), stream.unpaired.end(),
                         [&](const Frame& a, const Frame& b) { return distance(a) < distance(b); });
    double tolerance = std::min({settings_.slop, stream.period() / 2, streams_[input].period() / 2});
    if (nearest == stream.unpaired.end() || distance(*nearest) > tolerance) return;
    partners.push_back(nearest);
  }
  paired_at_ = Clock::now();
  Group group{{}, {}, paired_at_};
  for (std::size_t i = 0; i < streams_.size(); ++i) {
    auto& unpaired = streams_[i].unpaired;
    group.frames.push_back(std::move(*partners[i]));
    status_.drop(partners[i] - unpaired.begin(), "they have no partner on another input");
    unpaired.erase(unpaired.begin(), partners[i] + 1);
  }
  ready_.push_back(std::move(group));
}

bool Backlog::is_full() const {
  if (ready_.size() <= settings_.size) return false;
  return !settings_.waits ||
         ready_.size() * streams_.size() * bytes_of(ready_.back().frames[0]) > kMostWaitingBytes;
}

/// Under overload only the newest group stays, until the taker has caught up.
void Backlog::shed() {
  if (!settings_.waits && !ready_.empty() && Clock::now() - caught_up_at_ > kBurst) overloaded_ = true;
  if (!overloaded_ || ready_.size() < 2) return;
  const char* why = "they come faster than they are processed";
  if (due(ready_.front()) == Clock::time_point::max()) why = "they wait for a CameraInfo";
  if (planning_) why = "they wait for a plan";
  status_.drop(streams_.size() * (ready_.size() - 1), why);
  ready_.erase(ready_.begin(), ready_.end() - 1);
}

std::optional<Group> Backlog::take() {
  std::unique_lock lock(mutex_);
  while (!closed_) {
    if (ready_.empty()) overloaded_ = false;
    shed();
    const Clock::time_point when = ready_.empty() ? Clock::time_point::max() : due(ready_.front());
    if (when > Clock::now()) {
      changed_.wait_until(lock, when);
      caught_up_at_ = Clock::now();
      continue;
    }
    Group group = std::move(ready_.front());
    ready_.pop_front();
    if (add_infos(group)) return group;
  }
  return {};
}

Clock::time_point Backlog::due(const Group& group) const {
  Clock::time_point when = group.arrived;
  for (std::size_t i = 0; i < streams_.size(); ++i) {
    const Stream& stream = streams_[i];
    if (!stream.has_camera) continue;
    const Frame& frame = group.frames[i];
    const CameraInfo::ConstSharedPtr info = stream.info_for(frame);
    if (!info) return Clock::time_point::max();
    const bool is_late = stream.in_step && seconds_between(info->header, frame.header) > 0;
    if (is_late || (!stream.misnamed && is_misnamed(*info, frame))) when = group.arrived + kCameraInfoWait;
  }
  return when;
}

bool Backlog::add_infos(Group& group) {
  for (std::size_t i = 0; i < streams_.size(); ++i) {
    Stream& stream = streams_[i];
    const Frame& frame = group.frames[i];
    const CameraInfo::ConstSharedPtr info = group.infos.emplace_back(stream.info_for(frame));
    if (!info) continue;
    stream.in_step = info->header.stamp == frame.header.stamp;
    stream.misnamed = is_misnamed(*info, frame);
    auto is_its_camera = [&](const std_msgs::msg::Header& seen) {
      return seen.frame_id == info->header.frame_id;
    };
    if (stream.misnamed && std::any_of(stream.history.begin(), stream.history.end(), is_its_camera)) {
      stream.misnamed = false;
      status_.drop(streams_.size(),
                   "the camera \"" + frame.header.frame_id + "\" has no CameraInfo of its own");
      return false;
    }
  }
  return true;
}

void Backlog::set_planning(bool planning) {
  std::lock_guard lock(mutex_);
  if (!planning) shed();  // what piled up meanwhile goes with that cause
  planning_ = planning;
}

void Backlog::clear() {
  std::lock_guard lock(mutex_);
  status_.drop(streams_.size() * ready_.size(), "");
  ready_.clear();
  for (Stream& stream : streams_) {
    status_.drop(stream.unpaired.size(), "");
    stream.unpaired.clear();
  }
}

void Backlog::close() {
  clear();
  std::lock_guard lock(mutex_);
  closed_ = true;
  changed_.notify_one();
}

Clock::time_point Backlog::paired_at() {
  std::lock_guard lock(mutex_);
  return paired_at_;
}

}  // namespace accel_ros::components
