#include "launch.hpp"

#include <algorithm>

#include "../text.hpp"
#include "library.hpp"

namespace accel_ros::detail::cuda {

namespace {

constexpr Axes kMaxGrid{0x7FFFFFFF, 65535, 65535};
constexpr Axes kMaxBlock{1024, 1024, 64};
constexpr std::uint32_t kDefaultGroup = 256;  // work-items, where the caller leaves the size to us
constexpr std::size_t kLocalAlignment = 128;

/// The last parameter of a kernel in OpenCL C. A range that one grid cannot hold takes several.
struct GridInRange {
  Axes first_group;
  Axes first_item;
  Axes groups;  // in the whole range
  std::uint32_t dimensions;
};

Axes axes_of(const Range::Sizes& sizes, std::uint32_t otherwise) {
  Axes axes{otherwise, otherwise, otherwise};
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis] > UINT32_MAX)
      throw InputError("on a CUDA device, a range must end within 2^32 work-items");
    axes[axis] = sizes[axis];
  }
  return axes;
}

/// A work-group of up to `room` items that divides the range, as wide as can be.
Axes dividing(const Axes& size, std::uint32_t room) {
  Axes block{};
  for (std::size_t axis = 0; axis < 3; ++axis) {
    block[axis] = std::min(room, kMaxBlock[axis]);
    while (size[axis] % block[axis]) --block[axis];
    room /= block[axis];
  }
  return block;
}

std::vector<GridInRange> grids_of(const Range& range, const Axes& block) {
  const Axes size = axes_of(range.global_size, 1);
  std::vector<GridInRange> grids{
      {{}, axes_of(range.global_offset, 0), {}, static_cast<std::uint32_t>(range.global_size.size())}};
  for (std::size_t axis = 0; axis < 3; ++axis) {
    std::vector<GridInRange> cut;
    for (GridInRange grid : grids) {
      const std::uint32_t offset = grid.first_item[axis];
      grid.groups[axis] = size[axis] / block[axis];
      for (std::size_t first = 0; first < grid.groups[axis]; first += kMaxGrid[axis]) {
        grid.first_group[axis] = first;
        grid.first_item[axis] = offset + first * block[axis];
        cut.push_back(grid);
      }
    }
    grids = std::move(cut);
  }
  return grids;
}

}  // namespace

void launch(const Device& device, void* function, const Entry& entry, const std::vector<Value>& values,
            const Range& range, const std::function<int(const Launch&)>& queue) {
  const auto& kernel = *static_cast<Function*>(function);
  std::vector<std::size_t> local_offsets(values.size());
  std::size_t shared = 0;
  std::vector<const void*> parameters;
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (values[i].local) {
      local_offsets[i] = (shared + kLocalAlignment - 1) / kLocalAlignment * kLocalAlignment;
      shared = local_offsets[i] + values[i].local;
      parameters.push_back(&local_offsets[i]);
    } else if (!values[i].bytes.empty()) {
      parameters.push_back(values[i].bytes.data());
    } else {
      parameters.push_back(&values[i].buffer);
    }
  }
  const Axes size = axes_of(range.global_size, 1);
  Axes block = axes_of(range.local_size, 1);
  if (range.local_size.empty()) block = dividing(size, std::min(kernel.max_group_size, kDefaultGroup));
  const std::vector<GridInRange> grids = grids_of(range, block);
  if (!entry.symbol.empty() && (grids.size() > 1 || axes_of(range.global_offset, 0) != Axes{})) {
    throw InputError(entry.name + " is CUDA C++, so it takes no global_offset, and one grid of work-groups");
  }
  parameters.push_back(nullptr);
  for (const GridInRange& grid : grids) {
    parameters.back() = &grid;
    Axes groups{};
    for (std::size_t axis = 0; axis < 3; ++axis) {
      groups[axis] = std::min(kMaxGrid[axis], grid.groups[axis] - grid.first_group[axis]);
    }
    const int status =
        queue({kernel.handle, groups, block, static_cast<unsigned>(shared), parameters.data()});
    if (status == 1 || status == 701) {  // an invalid value; too many registers for the block
      throw InputError(text(device.str(), " refused a work-group of ", block[0], "x", block[1], "x", block[2],
                            " with ", shared, " bytes of local arguments. ", entry.name, " takes up to ",
                            kernel.max_group_size, " work-items."));
    }
    if (status) throw Failure(text(entry.name, " failed on ", device.str()), status);
  }
}

}  // namespace accel_ros::detail::cuda
