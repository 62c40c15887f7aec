// A plan: all that a device does for one frame, loaded and ready to run.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "accel_ros/array.hpp"
#include "accel_ros/image.hpp"

namespace accel_ros {

namespace detail {
struct BoundPlan;
}

/// One member of a point, or of another record.
struct Field {
  std::string name;
  std::size_t offset;
  std::string type;  // NumPy's name, such as "float32"
  std::size_t count;
};

/// An input or output of a plan, and what its bytes mean.
struct Port {
  std::string name;
  std::string kind;                // "image", "cloud", "tensor", or a small result such as "scan"
  std::vector<std::size_t> shape;  // where the device counts the elements, the last axis is the capacity
  std::string type;                // NumPy's name; empty for records, which have `fields`
  std::vector<Field> fields;
  std::size_t element_size = 0;
  ImageFormat image;  // if it is one
  std::optional<Calibration> camera;
  std::string frame;                      // the coordinate frame, unless it is the first input's
  std::map<std::string, double> details;  // such as a scan's angles. A list's items are KEY.0, KEY.1, ...
  bool is_input = false;                  // an output that is the first input, unchanged
};

using Input = std::variant<ImageView, DeviceImage>;

/// Where a caller wants an output.
enum class Delivery { host, device, nowhere };

struct Output {
  std::shared_ptr<const Port> port;
  Delivery delivery = Delivery::host;
  std::vector<std::size_t> shape;  // the port's. On the host, its last axis is the count of this frame.
  std::vector<std::uint8_t> data;  // on the host
  Buffer buffer;                   // on the device

  /// Gives up `data`.
  Image image() &&;
};

/// Bytes that a caller is done with. An output that takes them over is spared the clearing of a new vector.
using Spare = std::vector<std::uint8_t>;

/// Seconds on the host's clock.
struct Timing {
  double upload = 0;
  double compute = 0;
  double download = 0;
};

/// Any number of threads may run it at once.
class Plan {
 public:
  explicit Plan(std::shared_ptr<const detail::BoundPlan> bound) : bound_(std::move(bound)) {}

  const std::vector<Port>& inputs() const;
  const std::vector<Port>& outputs() const;
  /// False if a step was too large to compile, and so runs on the generic kernel.
  bool tuned() const;

  /// Runs one frame. Outputs go to the host unless `deliveries` says otherwise. A CPU reads the inputs in
  /// place and writes straight into `Output::data`. The inputs are free again on return.
  std::vector<Output> run(const std::vector<Input>& inputs, const std::vector<Delivery>& deliveries = {},
                          Timing* timing = nullptr, Spare spare = {}) const;

 private:
  std::shared_ptr<const detail::BoundPlan> bound_;
};

}  // namespace accel_ros
