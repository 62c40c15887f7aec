// The rules here are those of accel_ros/runtime/devices.py.
#include "selection.hpp"

#include <algorithm>
#include <tuple>

#include "driver.hpp"
#include "listing.hpp"
#include "planner.hpp"

namespace accel_ros {

using namespace detail;

namespace {

auto rank_of(const Device& device) {
  bool unusual = device.simulated || !device.unfit.empty();
  bool slow = starts_with(device.name, "llvmpipe");  // Mesa's rasteriser, many times slower than PoCL
  return std::make_tuple(unusual, device.type != "gpu", device.type == "cpu", slow, device.shares_host_memory,
                         -static_cast<long>(device.compute_units), device.api == "cuda");
}

/// A GPU that has OpenCL is listed by CUDA too, and only the selector `cuda` means that listing.
bool is_second_listing(const Device& device) {
  return device.api == "cuda" && std::any_of(devices().begin(), devices().end(), [&](const Device& one) {
           return one.api == "opencl" && one.uuid == device.uuid;
         });
}

bool matches(const Device& device, const std::string& selector) {
  if (selector == "cuda") return device.api == "cuda";
  if (is_second_listing(device)) return false;
  if (selector == "auto") return !device.simulated && device.unfit.empty();
  if (selector == "gpu" || selector == "accelerator" || selector == "cpu") {
    return !device.simulated && device.type == selector;
  }
  std::string value = selector.substr(selector.find(':') + 1);
  if (starts_with(selector, "uuid:")) {
    if (starts_with(value, "gpu-")) value.erase(0, 4);  // nvidia-smi puts that in front
    return !device.uuid.empty() && device.uuid == join(split(value, '-'), "");
  }
  if (starts_with(selector, "pci:")) {  // lspci leaves out domain 0, and nvidia-smi pads it to eight digits
    value = "0000:" + value;
    return value.size() >= 12 && device.pci == value.substr(value.size() - 12);
  }
  if (starts_with(selector, "ip:")) {  // "12.55" stands for every revision
    const bool is_from_before_2023 =
        starts_with(device.architecture, "0.");  // such a driver has other numbers
    return is_from_before_2023 ||
           (!device.architecture.empty() && starts_with(device.architecture + ".", value + "."));
  }
  return contains(lower(device.name + "\n" + device.platform), selector);
}

/// The devices that `selector` names, best first. A final `#N` keeps only the one at index N.
std::vector<const Device*> matching(const std::string& selector) {
  std::size_t mark = selector.find('#');
  std::vector<const Device*> found;
  for (const Device& device : devices()) {
    if (matches(device, lower(selector.substr(0, mark)))) found.push_back(&device);
  }
  if (mark == std::string::npos || mark + 1 == selector.size()) return found;
  for (std::size_t index = 0; index < found.size(); ++index) {
    if (selector.substr(mark + 1) == std::to_string(index)) return {found[index]};
  }
  return {};
}

std::vector<std::string> selectors_of(const std::string& firmware, bool strict) {
  if (auto listed = listed_selectors(firmware)) return *listed;
  if (strict) {
    throw StrictError(text(
        "nothing is built for the selected firmware \"", firmware,
        "\", and `strict` forbids asking Python for its devices. Run `accel-ros build`, or name a device."));
  }
  const Json request{{"firmware", firmware}};
  std::optional<Json> answer = cached_answer(request);
  if (!answer) answer = ask(request);
  return answer->at("devices");
}

/// The first of the selected firmware's selectors that finds a device, else its first, to fail with.
std::string firmware_selector(bool strict) {
  std::string name = selected_firmware();
  if (name.empty()) return "auto";
  const std::vector<std::string> selectors = selectors_of(name, strict);
  for (const std::string& selector : selectors) {
    if (!matching(selector).empty()) return selector;
  }
  return selectors.empty() ? "auto" : selectors.front();
}

}  // namespace

const std::vector<Device>& devices() {
  static const std::vector<Device> all = [] {
    std::vector<Device> found = opencl_devices();
    for (const Device& device : cuda_devices()) found.push_back(device);
    std::stable_sort(found.begin(), found.end(),
                     [](const Device& a, const Device& b) { return rank_of(a) < rank_of(b); });
    return found;
  }();
  return all;
}

const Device& select_device(const std::string& selector, bool strict) {
  std::string wanted = selector;
  if (wanted.empty()) wanted = environment("ACCEL_ROS_DEVICE");
  if (wanted.empty()) wanted = firmware_selector(strict);
  wanted = trimmed(wanted);
  const std::vector<const Device*> found = matching(wanted);
  const std::string fault = cuda_fault();
  if (!found.empty()) {
    if (wanted == "auto" && found[0]->type != "gpu" && !fault.empty()) {
      warn(text("using ", found[0]->str(), ", because ", fault));
    }
    return *found[0];
  }
  if ((starts_with(lower(wanted), "cuda") || starts_with(lower(wanted), "gpu")) && !fault.empty()) {
    throw DeviceError(text("no device matches \"", wanted, "\": ", fault));
  }
  if (devices().empty()) {
    throw DeviceError(
        "no OpenCL driver was found. Install one (for the CPU, `pip install 'pyopencl[pocl]'` or "
        "`apt install pocl-opencl-icd`), or run `accel-ros doctor`.");
  }
  std::vector<std::string> present;
  for (const Device& device : devices()) {
    present.push_back(device.str());
    if (!device.unfit.empty()) present.back() += ", but " + device.unfit;
  }
  throw DeviceError(
      text("no device matches \"", wanted, "\". Found: ", join(present, ", "), ". Run `accel-ros doctor`."));
}

bool detail::is_selected_by(const std::string& selector, const Device& device) {
  std::vector<const Device*> found = matching(selector);
  return std::any_of(found.begin(), found.end(), [&](const Device* one) {
    return one->api == device.api && one->handle == device.handle;
  });
}

}  // namespace accel_ros
