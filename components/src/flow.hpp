// A component's work: subscribe while someone listens, and on its own thread take, run and publish.
//
// The container's executor only hands messages over, so a slow frame or a new plan holds up no other node.
#pragma once

#include <accel_ros/accel_ros.hpp>
#include <diagnostic_msgs/msg/diagnostic_array.hpp>
#include <future>
#include <thread>

#include "backlog.hpp"
#include "input.hpp"
#include "output.hpp"

namespace accel_ros::components {

/// Callbacks hold it weakly, so the node may be unloaded while one of them runs on another thread.
class Flow : public std::enable_shared_from_this<Flow> {
 public:
  struct Settings {
    std::shared_ptr<const Runtime> runtime;
    Backlog::Settings backlog;
    double deadline;                // seconds, or 0 for none
    bool adapts;                    // whether frames stay on the device between our components
    std::function<void()> on_tick;  // called on the executor, until the flow is closed
  };

  struct InputTopics {
    std::string image;
    std::string camera_info;  // empty for none
  };

  /// A pipeline that gets all the inputs, and runs while one of its outputs has a listener.
  struct Branch {
    Pipeline pipeline;
    std::vector<Target> targets;  // in the order of the pipeline's outputs
  };

  Flow(rclcpp::Node& node, Settings settings, const std::vector<InputTopics>& inputs,
       std::vector<Branch> branches);

  void start();
  /// Ends all use of the node, and waits for the frame in hand.
  void close();

  /// For a flow of one branch. The outputs must be the same.
  void replace(Pipeline pipeline);
  /// The outputs' frame; the input's if it is empty.
  void set_frame_id(const std::string& frame_id);
  /// Calls `task` soon, on the executor, unless the flow is closed by then.
  void defer(std::function<void()> task);

  Status status;

 private:
  void subscribe(std::size_t input);
  void tick();
  void say_what_is_missing();
  bool is_past_deadline() const;

  void work();
  void process(Group& group);
  Plan plan_for(const Pipeline& pipeline, const std::vector<ImageFormat>& formats);
  std::vector<Output> run(const Plan& plan, const std::vector<Input>& inputs,
                          const std::vector<Target>& targets, Timing& timing);

  rclcpp::Node& node_;
  const Settings settings_;
  const std::vector<InputTopics> inputs_;
  Backlog backlog_;

  std::mutex node_mutex_;  // held by whatever uses the node, or the members below
  std::atomic<bool> closed_ = false;
  std::vector<Source> sources_;
  std::optional<Clock::time_point> subscribed_at_;
  Clock::time_point reported_at_ = Clock::now();
  rclcpp::Publisher<diagnostic_msgs::msg::DiagnosticArray>::SharedPtr diagnostics_;
  rclcpp::TimerBase::SharedPtr timer_;

  std::mutex changes_mutex_;  // for the pipelines in `branches_`, and the next three
  std::vector<Branch> branches_;
  std::optional<Pipeline> in_hand_;  // the worker may still wait for the plan of one that was replaced
  std::string frame_id_;
  std::vector<std::function<void()>> deferred_;

  std::thread worker_;
  std::promise<void> worker_ended_;
  std::atomic<Clock::time_point> running_since_{Clock::time_point::max()};
  Spare spare_;              // the pixels of the frame before
  std::string last_camera_;  // the frame_id of the frame before
};

}  // namespace accel_ros::components
