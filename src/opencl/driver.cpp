// The device interface, on OpenCL.
#include <cstdlib>
#include <mutex>

#include "../context.hpp"
#include "../text.hpp"
#include "accel_ros/error.hpp"
#include "accel_ros/opencl.hpp"
#include "bindings.hpp"

namespace accel_ros {

using namespace detail;

namespace {

/// The raw object, as a handle that owns the binding's reference to it.
template <typename Wrapper>
Handle handle_of(Wrapper wrapper) {
  auto owner = std::make_shared<Wrapper>(std::move(wrapper));
  return Handle(owner, (*owner)());
}

cl::NDRange nd_range(const Range::Sizes& sizes) {
  switch (sizes.size()) {
    case 0:
      return cl::NullRange;
    case 1:
      return cl::NDRange(sizes[0]);
    case 2:
      return cl::NDRange(sizes[0], sizes[1]);
    default:
      return cl::NDRange(sizes[0], sizes[1], sizes[2]);
  }
}

std::string cause_of(const cl::Error& error) {
  switch (error.err()) {
    case CL_MEM_OBJECT_ALLOCATION_FAILURE:
    case CL_OUT_OF_HOST_MEMORY:
      return text(error.what(), " is out of memory");
    case CL_OUT_OF_RESOURCES:
      return text(error.what(), " is out of resources, as after a kernel's access out of bounds");
    case CL_INVALID_WORK_GROUP_SIZE:
    case CL_INVALID_WORK_ITEM_SIZE:
      return "the work-group is too large for this kernel on this device";
    default:
      return text(error.what(), " gave OpenCL's error ", error.err());
  }
}

class OpenCl : public Driver {
 public:
  explicit OpenCl(const Device& device)
      : device_(device), handle_(static_cast<cl_device_id>(device.handle), true) {
    reporting("opening", [&] {
      context = cl::Context(handle_);
      queue = cl::CommandQueue(context, handle_);
    });
  }

  ~OpenCl() override { clFinish(queue()); }

  Memory allocate(std::size_t nbytes, Residence residence) override {
    if (residence == Residence::shared) {
      return device_.shares_host_memory ? shared_pages(nbytes) : locked_pages(nbytes);
    }
    cl_mem_flags where = device_.shares_host_memory ? CL_MEM_ALLOC_HOST_PTR : 0;
    return {reporting("allocating",
                      [&] { return handle_of(cl::Buffer(context, CL_MEM_READ_WRITE | where, nbytes)); })};
  }

  Handle wrap(void* host, std::size_t nbytes, bool writable) override {
    cl_mem_flags flags = CL_MEM_USE_HOST_PTR | (writable ? CL_MEM_READ_WRITE : CL_MEM_READ_ONLY);
    return reporting("lending", [&] { return handle_of(cl::Buffer(context, flags, nbytes, host)); });
  }

  void write(void* target, const Rows& source, bool wait) override {
    reporting("uploading", [&] {
      if (source.step == source.row_bytes) {
        queue.enqueueWriteBuffer(buffer(target), wait, 0, source.row_bytes * source.count, source.start);
      } else {
        const cl::array<std::size_t, 3> origin{};
        const cl::array<std::size_t, 3> region{source.row_bytes, source.count, 1};
        queue.enqueueWriteBufferRect(buffer(target), wait, origin, origin, region, source.row_bytes, 0,
                                     source.step, 0, source.start);
      }
    });
  }

  void read(void* target, void* source, std::size_t nbytes) override {
    reporting("downloading", [&] { queue.enqueueReadBuffer(buffer(source), true, 0, nbytes, target); });
  }

  void fill(void* target, std::size_t nbytes) override {
    reporting("filling", [&] {
      const std::size_t wide = nbytes / 16 * 16;  // a wide pattern is several times quicker
      if (wide) queue.enqueueFillBuffer(buffer(target), cl_uint4{}, 0, wide);
      if (wide < nbytes) queue.enqueueFillBuffer(buffer(target), cl_uchar{}, wide, nbytes - wide);
    });
  }

  Handle load(const std::string& name, const Binary& binary) override {
    try {
      cl::Program program;
      if (binary.kind == "spirv") {
        program = cl::Program(context, cl::vector<char>(binary.code.begin(), binary.code.end()));
      } else {
        program = cl::Program(context, {handle_},
                              cl::Program::Binaries(1, {binary.code.begin(), binary.code.end()}));
      }
      program.build();
      return handle_of(program);
    } catch (const cl::Error& error) {
      throw Error(text(name, ": ", device_.str(), " refused the binary: ", cause_of(error)));
    }
  }

  Handle function(const Handle& code, const Entry& entry) override {
    cl::Program program(static_cast<cl_program>(code.get()), true);
    return reporting(entry.name, [&] { return handle_of(cl::Kernel(program, entry.name.c_str())); });
  }

  void launch(void* function, const Entry& entry, const std::vector<Value>& values,
              const Range& range) override {
    std::lock_guard lock(launching_);  // arguments are state of the kernel object
    reporting(entry.name, [&] {
      cl::Kernel kernel(static_cast<cl_kernel>(function), true);
      for (cl_uint i = 0; i < values.size(); ++i) {
        const Value& value = values[i];
        if (value.local) {
          kernel.setArg(i, value.local, nullptr);
        } else if (!value.bytes.empty()) {
          kernel.setArg(i, value.bytes.size(), value.bytes.data());
        } else {
          kernel.setArg(i, sizeof(cl_mem), &value.buffer);
        }
      }
      queue.enqueueNDRangeKernel(kernel, nd_range(range.global_offset), nd_range(range.global_size),
                                 nd_range(range.local_size));
    });
  }

  void flush() override {
    reporting("starting work", [&] { queue.flush(); });
  }

  void finish() override {
    reporting("queued work", [&] { queue.finish(); });
  }

  cl::Context context;
  cl::CommandQueue queue;

 private:
  static cl::Buffer buffer(void* memory) { return cl::Buffer(static_cast<cl_mem>(memory), true); }

  /// Queued commands may outlast the buffer's last owner, so the driver says when to free the pages.
  Memory shared_pages(std::size_t nbytes) {
    void* start = nullptr;
    if (posix_memalign(&start, 4096, nbytes)) {
      throw DeviceError(text("allocating failed on ", device_.str(), ": the host is out of memory"));
    }
    std::unique_ptr<void, decltype(&std::free)> pages(start, std::free);
    Handle memory = wrap(start, nbytes, true);
    reporting("allocating", [&] {
      buffer(memory.get()).setDestructorCallback([](cl_mem, void* host) { std::free(host); }, start);
    });
    return {memory, pages.release()};
  }

  /// A GPU's driver locks the pages of such a buffer, and copies from them at the bus's full speed.
  Memory locked_pages(std::size_t nbytes) {
    return reporting("allocating", [&] {
      const cl::Buffer pages(context, CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR, nbytes);
      void* host = queue.enqueueMapBuffer(pages, true, CL_MAP_READ | CL_MAP_WRITE, 0, nbytes);
      auto unmap = [pages, host, mapped_on = queue](void*) {
        clEnqueueUnmapMemObject(mapped_on(), pages(), host, 0, nullptr, nullptr);
      };
      return Memory{Handle(pages(), unmap), host};
    });
  }

  /// The codes from CL_INVALID_VALUE down blame the call, and those above it the device.
  template <typename Call>
  auto reporting(const std::string& what, const Call& call) -> decltype(call()) {
    std::unique_lock turn(simulating_, std::defer_lock);
    if (device_.simulated) turn.lock();
    try {
      return call();
    } catch (const cl::Error& error) {
      std::string message = text(what, " failed on ", device_.str(), ": ", cause_of(error));
      if (error.err() > CL_INVALID_VALUE || error.err() == CL_INVALID_COMMAND_QUEUE)
        throw DeviceError(message);
      throw InputError(message);
    }
  }

  const Device device_;
  const cl::Device handle_;
  std::mutex launching_;
  std::mutex simulating_;  // Oclgrind runs commands on the caller's thread, and aborts if two do at once
};

OpenCl& opencl_of(const Context& context) {
  if (context.device.api != "opencl") throw InputError(context.device.str() + " is not an OpenCL device");
  return static_cast<OpenCl&>(*context.driver);
}

}  // namespace

std::unique_ptr<Driver> detail::open_opencl(const Device& device) {
  return std::make_unique<OpenCl>(device);
}

cl_device_id opencl::device(const Runtime& runtime) {
  opencl_of(runtime.context());
  return static_cast<cl_device_id>(runtime.device().handle);
}

cl_context opencl::context(const Runtime& runtime) {
  return opencl_of(runtime.context()).context();
}

cl_command_queue opencl::queue(const Runtime& runtime) {
  return opencl_of(runtime.context()).queue();
}

cl_mem opencl::memory(const Buffer& buffer) {
  opencl_of(*buffer.block().context);
  return static_cast<cl_mem>(buffer.block().memory.handle.get());
}

cl_kernel opencl::kernel(const Kernel& kernel) {
  OpenCl& driver = opencl_of(kernel.context());
  Function& function = kernel.function();
  std::call_once(function.raw_made,
                 [&] { function.raw = driver.function(function.program.code, function.entry); });
  return static_cast<cl_kernel>(function.raw.get());
}

}  // namespace accel_ros
