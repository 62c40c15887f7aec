// Reads what each build wrote down of its artefacts. accel_ros/builder/listing.py describes the file.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "accel_ros/device.hpp"
#include "machine.hpp"
#include "signature.hpp"

namespace accel_ros::detail {

struct Artefact {
  fs::path path;
  std::string firmware;
  bool firmware_is_ours;
  std::string entry;  // the declared one
  std::string kind;
  std::string target;       // its name, such as "sm_87"
  std::string fingerprint;  // of the one device and driver that load it, or empty
  bool serves_device;
  std::vector<Entry> entries;
  std::vector<std::pair<fs::path, std::string>> sources;  // with their checksums at the build
  std::vector<std::pair<fs::path, std::string>> files;    // the same for the artefact, and then its record

  bool is_stale() const;
  /// Throws an Error unless the artefact and its record are as the build left them.
  Binary read() const;
};

/// Those of the kernel `package/name` and of the vendors' versions of it, overlays first.
std::vector<Artefact> listed_artefacts(const std::string& name, const Device& device);

/// A firmware's device selectors, if some package was built for it.
std::optional<std::vector<std::string>> listed_selectors(const std::string& firmware);

}  // namespace accel_ros::detail
