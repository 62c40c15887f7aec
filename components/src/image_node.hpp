// What the components share: the parameters of every node, a runtime, and image_transport's topic names.
#pragma once

#include <rclcpp/node.hpp>
#include <set>

#include "flow.hpp"
#include "parameters.hpp"

namespace accel_ros::components {

/// A subclass adds its inputs and pipelines, and then calls `start`. Its destructor closes the flow, which
/// calls back.
class ImageNode : public rclcpp::Node {
 public:
  ~ImageNode() override;

 protected:
  using Changes = std::vector<rclcpp::Parameter>;
  using Options = std::map<std::string, Option>;

  ImageNode(const std::string& name, const rclcpp::NodeOptions& options);

  /// `camera_info` is the name that a remapping must have to move that topic from beside the image's.
  void add_input(const std::string& topic, const std::string& transport_parameter,
                 const std::string& camera_info);
  /// The output's name is its topic.
  Target target(const Description::Output& output, bool with_camera);
  void start(std::vector<Flow::Branch> branches, double slop = 0);

  /// `check` may refuse the changes with an Error. `apply` gets them once they are set.
  void follow_parameters(std::function<void(const Changes&)> check,
                         std::function<void(const Changes&)> apply);

  /// A pipeline goes back to the options before when the planner refuses new ones. The parameters follow.
  virtual void show_options_in_force() = 0;
  /// Sets each parameter PREFIX + OPTION that differs from the pipeline's option, or else from the default.
  void show_options(const Pipeline& pipeline, const Options& defaults, const std::string& prefix);

  std::shared_ptr<const Runtime> runtime_;
  std::shared_ptr<Flow> flow_;

 private:
  void open_device(const std::string& selector, bool strict);

  Flow::Settings settings_;
  std::string fallback_;  // why the device is not the one asked for
  std::vector<Flow::InputTopics> inputs_;
  std::set<std::string> camera_topics_;  // those that are spoken for
  OnSetParametersCallbackHandle::SharedPtr checking_;
  PostSetParametersCallbackHandle::SharedPtr applying_;
};

rclcpp::ParameterValue value_of(const Option& option);
/// Throws an InputError for a type that no option has.
Option option_of(const rclcpp::Parameter& parameter);

}  // namespace accel_ros::components
