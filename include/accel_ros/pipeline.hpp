// A pipeline on a device. It gets a plan for each input format, calibration and set of options.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "accel_ros/image.hpp"
#include "accel_ros/plan.hpp"

namespace accel_ros {

namespace detail {
struct Context;
}

/// What is neither a number nor a flat list of numbers goes as YAML in a string.
using Option =
    std::variant<bool, std::int64_t, double, std::string, std::vector<std::int64_t>, std::vector<double>>;

/// What a pipeline takes and gives, whatever the size of its images.
struct Description {
  struct Input {
    std::string name;
    std::string kind;
    bool needs_camera;
  };
  struct Output {
    std::string name;
    std::string kind;
    std::string message;  // the type in which a node publishes it, such as "sensor_msgs/msg/Image"
  };

  std::vector<Input> inputs;
  std::vector<Output> outputs;
  bool names_outputs = false;             // whether its file lists them
  std::map<std::string, Option> options;  // by "STAGE.OPTION", with the file's value or else the default
};

/// Copies share their state, and any number of threads may use them at once.
class Pipeline {
 public:
  Pipeline(std::shared_ptr<detail::Context> context, const std::string& name);

  /// The only output, which must be an image.
  Image operator()(const ImageView& image) const;
  /// Every output by its name.
  std::map<std::string, Output> run(const std::vector<Input>& inputs) const;

  /// The plan for such inputs. A new one is made by `accel-ros plan` in another process, and is cached.
  Plan plan(const std::vector<ImageFormat>& formats) const;

  const Description& description() const;

  void set_camera(std::optional<Calibration> camera, std::size_t input = 0) const;
  /// `name` is "STAGE.OPTION". If the planner refuses the value, one call throws, and the options go back to
  /// the last that had a plan for the same inputs.
  void set_option(const std::string& name, const Option& value) const;
  /// Sets these at once, and all others to the file's values.
  void set_options(const std::map<std::string, Option>& options) const;
  /// Throws what `set_option` would. The planner judges the value, so its refusal comes with the next plan.
  void check_option(const std::string& name, const Option& value) const;
  /// Those that differ from the file's.
  std::map<std::string, Option> options() const;

  /// If it is on, a call after a new calibration or option does not wait: it runs the plan before meanwhile.
  /// Options that are refused then give a warning, and no call throws.
  void set_background(bool on) const;
  /// Ends any planning, now and later, so that a call which waits for it throws.
  void cancel() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace accel_ros
