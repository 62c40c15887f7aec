// The device interface, on the CUDA driver. accel_ros/compilers/cuda_abi.py explains what a launch passes.
#include "../driver.hpp"

#include <algorithm>
#include <cstring>

#include "../text.hpp"
#include "library.hpp"

namespace accel_ros::detail {

namespace {

using cuda::call;
using cuda::Current;
using cuda::result_of;
using Axes = std::array<std::uint32_t, 3>;

constexpr Axes kMaxGrid{0x7FFFFFFF, 65535, 65535};
constexpr Axes kMaxBlock{1024, 1024, 64};
constexpr std::uint32_t kDefaultGroup = 256;  // work-items, where the caller leaves the size to us
constexpr std::size_t kLocalAlignment = 128;
constexpr int kNoBinaryForGpu = 209;
constexpr int kPtxTooNew = 222;

/// The last parameter of a kernel in OpenCL C. A range that one grid cannot hold takes several.
struct GridInRange {
  Axes first_group;
  Axes first_item;
  Axes groups;  // in the whole range
  std::uint32_t dimensions;
};

struct CudaFunction {
  Handle module;
  void* handle;
  std::uint32_t max_group_size;
};

/// CUDA_MEMCPY2D
struct Copy2d {
  struct Side {
    std::size_t x = 0;
    std::size_t y = 0;
    int memory_type;
    const void* host = nullptr;
    void* device = nullptr;
    void* array = nullptr;
    std::size_t pitch;
  };
  Side source;
  Side target;
  std::size_t row_bytes;
  std::size_t rows;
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

/// The word after a directive at the head of PTX.
std::string directive(const std::string& ptx, const std::string& name) {
  std::size_t start = ("\n" + ptx.substr(0, 4096)).find("\n" + name + " ");
  if (start == std::string::npos) return "unknown";
  start += name.size() + 1;
  return ptx.substr(start, ptx.find_first_of(",\n", start) - start);
}

class Cuda : public Driver {
 public:
  /// The primary context is the one that PyTorch and the CUDA runtime use too. It is never released.
  explicit Cuda(const Device& device)
      : device_(device),
        context_(result_of("cuDevicePrimaryCtxRetain",
                           static_cast<int>(reinterpret_cast<std::intptr_t>(device.handle)))) {
    Current current(context_);
    const unsigned non_blocking = 1;
    stream_ = owned(result_of("cuStreamCreate", non_blocking), "cuStreamDestroy_v2");
  }

  Handle allocate(std::size_t nbytes) override {
    Current current(context_);
    return owned(result_of("cuMemAlloc_v2", nbytes), "cuMemFree_v2");
  }

  Handle wrap(void*, std::size_t, bool) override {
    throw Error("a GPU takes longer to lock a frame's pages than to copy them");
  }

  void write(void* target, const Rows& source, bool wait) override {
    Current current(context_);
    if (source.step == source.row_bytes) {
      call("cuMemcpyAsync", target, source.start, source.row_bytes * source.count, stream_.get());
    } else {
      const int on_host = 1;
      const int on_device = 2;
      Copy2d copy{{0, 0, on_host, source.start, nullptr, nullptr, source.step},
                  {0, 0, on_device, nullptr, target, nullptr, source.row_bytes},
                  source.row_bytes,
                  source.count};
      call("cuMemcpy2DAsync_v2", &copy, stream_.get());
    }
    if (wait) finish();
  }

  void read(void* target, void* source, std::size_t nbytes) override {
    Current current(context_);
    call("cuMemcpyAsync", target, source, nbytes, stream_.get());
    finish();
  }

  void fill(void* target, std::size_t nbytes) override {
    Current current(context_);
    call("cuMemsetD8Async", target, 0, nbytes, stream_.get());
  }

  Handle load(const std::string& name, const Binary& binary) override {
    Current current(context_);
    try {
      return owned(result_of("cuModuleLoadDataEx", binary.code.c_str(), 0u, nullptr, nullptr),
                   "cuModuleUnload");
    } catch (const cuda::Failure& failure) {
      std::string cause = failure.what();
      if (failure.status == kPtxTooNew) {
        cause = text("its PTX is of version ", directive(binary.code, ".version"),
                     ", which is too new for this driver (CUDA ", cuda::version(),
                     "). Update the driver, or build with an NVRTC no newer than it.");
      } else if (failure.status == kNoBinaryForGpu) {
        cause = text("it is for ", directive(binary.code, ".target"), ", and this GPU is ",
                     device_.architecture, ".");
      }
      throw Error(text(name, ": ", device_.str(), " refused the code: ", cause));
    }
  }

  Handle function(const Handle& code, const Entry& entry) override {
    Current current(context_);
    void* handle = result_of("cuModuleGetFunction", code.get(),
                             (entry.symbol.empty() ? entry.name : entry.symbol).c_str());
    return std::make_shared<CudaFunction>(
        CudaFunction{code, handle, result_of<std::uint32_t>("cuFuncGetAttribute", 0, handle)});
  }

  void launch(void* function, const Entry& entry, const std::vector<Value>& values,
              const Range& range) override {
    const auto& kernel = *static_cast<CudaFunction*>(function);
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
      throw InputError(entry.name +
                       " is CUDA C++, so it takes no global_offset, and one grid of work-groups");
    }
    parameters.push_back(nullptr);
    Current current(context_);
    for (const GridInRange& grid : grids) {
      parameters.back() = &grid;
      auto groups = [&](int axis) {
        return std::min(kMaxGrid[axis], grid.groups[axis] - grid.first_group[axis]);
      };
      int status = cuda::unchecked("cuLaunchKernel", kernel.handle, groups(0), groups(1), groups(2), block[0],
                                   block[1], block[2], static_cast<unsigned>(shared), stream_.get(),
                                   parameters.data(), nullptr);
      if (status == 1 || status == 701) {  // an invalid value; too many registers for the block
        throw InputError(text(device_.str(), " refused a work-group of ", block[0], "x", block[1], "x",
                              block[2], " with ", shared, " bytes of local arguments. ", entry.name,
                              " takes up to ", kernel.max_group_size, " work-items."));
      }
      if (status) throw cuda::Failure(text(entry.name, " failed on ", device_.str()), status);
    }
  }

  void flush() override {}

  void finish() override {
    Current current(context_);
    if (int status = cuda::unchecked("cuStreamSynchronize", stream_.get())) {
      throw cuda::Failure(device_.str() + " failed", status);
    }
  }

 private:
  /// A kernel that is still queued may use the object, so its release waits for the device.
  Handle owned(void* handle, const char* destroy) const {
    return Handle(handle, [context = context_, destroy](void* object) {
      Current current(context);
      cuda::unchecked("cuCtxSynchronize");
      cuda::unchecked(destroy, object);
    });
  }

  static std::vector<GridInRange> grids_of(const Range& range, const Axes& block) {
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

  const Device device_;
  void* const context_;
  Handle stream_;
};

}  // namespace

std::unique_ptr<Driver> open_cuda(const Device& device) {
  return std::make_unique<Cuda>(device);
}

}  // namespace accel_ros::detail
