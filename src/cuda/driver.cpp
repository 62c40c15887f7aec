// The device interface, on the CUDA driver.
#include "../driver.hpp"

#include "../text.hpp"
#include "launch.hpp"
#include "library.hpp"

namespace accel_ros::detail {

namespace {

using cuda::call;
using cuda::Current;
using cuda::result_of;

constexpr int kNoBinaryForGpu = 209;
constexpr int kPtxTooNew = 222;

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

/// The word after a directive at the head of PTX.
std::string directive(const std::string& ptx, const std::string& name) {
  std::size_t start = ("\n" + ptx.substr(0, 4096)).find("\n" + name + " ");
  if (start == std::string::npos) return "unknown";
  start += name.size() + 1;
  return ptx.substr(start, ptx.find_first_of(",\n", start) - start);
}

/// CUDA_MEMSET_NODE_PARAMS
struct Fill {
  void* target;
  std::size_t pitch = 0;
  unsigned value = 0;
  unsigned element_size = 1;
  std::size_t width = 0;
  std::size_t height = 1;
};

/// A chain of nodes. The context must be current while it lives.
class Graph : public Queue {
 public:
  Graph(const Device& device, void* context) : device_(device), context_(context) {}
  Graph(const Graph&) = delete;
  ~Graph() override { cuda::unchecked("cuGraphDestroy", handle); }

  void fill(void* target, std::size_t nbytes) override {
    Fill node{target};
    node.width = nbytes;
    if (int status = add("cuGraphAddMemsetNode", &node, context_)) {
      throw cuda::Failure("cuGraphAddMemsetNode failed", status);
    }
  }

  void launch(void* function, const Entry& entry, const std::vector<Value>& values,
              const Range& range) override {
    cuda::launch(device_, function, entry, values, range,
                 [&](const cuda::Launch& node) { return add("cuGraphAddKernelNode", &node); });
  }

  void* const handle = result_of("cuGraphCreate", 0u);

 private:
  template <typename... Arguments>
  int add(const char* function, Arguments... arguments) {
    void* before = last_;
    const std::size_t count = before ? 1 : 0;
    return cuda::unchecked(function, &last_, handle, before ? &before : nullptr, count, arguments...);
  }

  const Device& device_;
  void* const context_;
  void* last_ = nullptr;
};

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

  Memory allocate(std::size_t nbytes, Residence residence) override {
    Current current(context_);
    if (residence == Residence::device) return {owned(result_of("cuMemAlloc_v2", nbytes), "cuMemFree_v2")};
    const unsigned portable_and_mapped = 3;
    void* pages = result_of("cuMemHostAlloc", nbytes, portable_and_mapped);  // one address serves both sides
    return {owned(pages, "cuMemFreeHost"), pages};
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
      const int wherever_it_is = 4;
      Copy2d copy{{0, 0, on_host, source.start, nullptr, nullptr, source.step},
                  {0, 0, wherever_it_is, nullptr, target, nullptr, source.row_bytes},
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
    return std::make_shared<cuda::Function>(
        cuda::Function{code, handle, result_of<std::uint32_t>("cuFuncGetAttribute", 0, handle)});
  }

  void launch(void* function, const Entry& entry, const std::vector<Value>& values,
              const Range& range) override {
    Current current(context_);
    cuda::launch(device_, function, entry, values, range, [&](const cuda::Launch& one) {
      return cuda::unchecked("cuLaunchKernel", one.function, one.grid[0], one.grid[1], one.grid[2],
                             one.block[0], one.block[1], one.block[2], one.shared, stream_.get(),
                             one.parameters, one.extra);
    });
  }

  /// Node by node, because capturing a stream fails if another thread waits for the device meanwhile.
  Handle record(const Commands& commands) override {
    Current current(context_);
    Graph graph(device_, context_);
    commands(graph);
    return owned(result_of("cuGraphInstantiateWithFlags", graph.handle, 0ull), "cuGraphExecDestroy");
  }

  void replay(void* recording) override {
    Current current(context_);
    call("cuGraphLaunch", recording, stream_.get());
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

  const Device device_;
  void* const context_;
  Handle stream_;
};

}  // namespace

std::unique_ptr<Driver> open_cuda(const Device& device) {
  return std::make_unique<Cuda>(device);
}

}  // namespace accel_ros::detail
