// What the CUDA peers share: device buffers, saved workloads, checks, timing, and the protocol of worker.py.
#pragma once

#include <cuda_runtime.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <functional>
#include <iostream>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

using u32 = std::uint32_t;
using u64 = unsigned long long;

inline const cudaStream_t stream = cudaStreamPerThread;

inline void require(bool holds, const std::string& complaint) {
  if (!holds) throw std::runtime_error(complaint);
}

inline void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

inline void finish() { check(cudaStreamSynchronize(stream)); }

// Device memory. It starts zeroed, so that what an earlier case left there cannot pass for a result.
template <class T>
class Buffer {
 public:
  explicit Buffer(size_t len) : len_(len) {
    T* data = nullptr;
    check(cudaMalloc(&data, std::max<size_t>(len, 1) * sizeof(T)));
    data_.reset(data);
    check(cudaMemsetAsync(data, 0, len * sizeof(T), stream));
  }

  T* data() const { return data_.get(); }
  size_t len() const { return len_; }

 private:
  std::unique_ptr<T, cudaError_t (*)(void*)> data_{nullptr, cudaFree};
  size_t len_;
};

template <class Body>
__global__ void for_each_kernel(size_t len, Body body) {
  for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < len; i += gridDim.x * blockDim.x) body(i);
}

template <class Body>
void for_each(size_t len, Body body) {
  for_each_kernel<<<1024, 256, 0, stream>>>(len, body);
  check(cudaGetLastError());
}

template <class Word>
__global__ void checksum_kernel(const Word* words, size_t len, u64* total) {
  u64 sum = 0;
  for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < len; i += gridDim.x * blockDim.x) {
    sum += (2 * i + 1) * u64(words[i]);
  }
  atomicAdd(total, sum);
}

// The checksum of benches/common/save.rs.
template <class Word>
u64 checksum(const Word* words, size_t len) {
  Buffer<u64> total(1);
  checksum_kernel<<<1024, 256, 0, stream>>>(words, len, total.data());
  check(cudaGetLastError());
  u64 result = 0;
  check(cudaMemcpyAsync(&result, total.data(), sizeof result, cudaMemcpyDeviceToHost, stream));
  finish();
  return result;
}

inline u64 checksum(const float* values, size_t len) { return checksum(reinterpret_cast<const u32*>(values), len); }

// A folder written by benches/common/save.rs.
class Workload {
 public:
  explicit Workload(const std::string& folder) : folder_(folder) {
    std::ifstream facts(folder_ / "facts.tsv");
    std::string name;
    for (u64 value; facts >> name >> value;) facts_[name] = value;
  }

  u64 fact(const std::string& name) const {
    require(facts_.count(name), folder_.string() + " does not give " + name);
    return facts_.at(name);
  }

  void expect(const std::string& name, u64 found) const { require(found == fact(name), "wrong " + name); }

  template <class T>
  Buffer<T> upload(const std::string& file) const {
    const auto path = folder_ / file;
    const size_t bytes = std::filesystem::file_size(path);
    Buffer<T> buffer(bytes / sizeof(T));

    const int descriptor = open(path.c_str(), O_RDONLY);
    void* mapped = mmap(nullptr, bytes, PROT_READ, MAP_PRIVATE | MAP_POPULATE, descriptor, 0);
    close(descriptor);
    require(mapped != MAP_FAILED, "cannot read " + path.string());
    const std::shared_ptr<void> unmap(mapped, [bytes](void* start) { munmap(start, bytes); });

    check(cudaMemcpyAsync(buffer.data(), mapped, bytes, cudaMemcpyHostToDevice, stream));
    finish();
    return buffer;
  }

 private:
  std::filesystem::path folder_;
  std::map<std::string, u64> facts_;
};

// In microseconds.
struct Timing {
  double median, p99;
};

using Action = std::function<void()>;

// Runs `enqueue` to completion, first once for `verify` and then against the clock. The limits match harness.py.
inline Timing measure(const Action& enqueue, const Action& verify) {
  using Clock = std::chrono::steady_clock;
  const auto sample = [&](std::chrono::milliseconds budget, size_t at_least) {
    std::vector<double> times;
    for (const auto deadline = Clock::now() + budget; times.size() < at_least || Clock::now() < deadline;) {
      const auto start = Clock::now();
      enqueue();
      finish();
      times.push_back(std::chrono::duration<double, std::micro>(Clock::now() - start).count());
    }
    std::sort(times.begin(), times.end());
    return times;
  };

  enqueue();
  finish();
  verify();
  sample(std::chrono::milliseconds(30), 1);
  const auto times = sample(std::chrono::milliseconds(150), 5);
  return {times[times.size() / 2], times[times.size() * 99 / 100]};
}

// The same, with the work that `enqueue` submits replayed as one CUDA graph.
inline Timing measure_as_graph(const Action& enqueue, const Action& verify) {
  cudaGraph_t graph;
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed));
  enqueue();
  check(cudaStreamEndCapture(stream, &graph));
  const std::shared_ptr<CUgraph_st> owned_graph(graph, cudaGraphDestroy);

  cudaGraphExec_t exec;
  check(cudaGraphInstantiate(&exec, graph, 0));
  const std::shared_ptr<CUgraphExec_st> owned_exec(exec, cudaGraphExecDestroy);
  return measure([&] { check(cudaGraphLaunch(exec, stream)); }, verify);
}

using Measure = Timing (*)(const Action& enqueue, const Action& verify);

// Binds a CUB call, given as a function of its scratch memory and that memory's size, to scratch of its own.
inline Action with_scratch(std::function<cudaError_t(void*, size_t&)> call) {
  size_t bytes = 0;
  check(call(nullptr, bytes));
  const auto scratch = std::make_shared<Buffer<char>>(bytes);
  return [call, scratch, bytes]() mutable { check(call(scratch->data(), bytes)); };
}

using Case = std::function<Timing(const std::string& argument)>;

// Answers requests until the input ends, or until a fault leaves the device unusable to this process.
inline int serve(const std::map<std::string, Case>& cases) {
  if (const cudaError_t status = cudaFree(nullptr); status != cudaSuccess) {
    std::cout << "fatal\t" << cudaGetErrorString(status) << std::endl;
    return 1;
  }
  std::cout << "ok" << std::endl;
  for (std::string name, argument; std::getline(std::cin, name, '\t') && std::getline(std::cin, argument);) {
    try {
      const Timing timing = cases.at(name)(argument);
      std::cout << "ok\t" << timing.median << '\t' << timing.p99 << std::endl;
    } catch (const std::exception& error) {
      const bool usable = cudaDeviceSynchronize() == cudaSuccess;
      std::cout << (usable ? "failed\t" : "fatal\t") << error.what() << std::endl;
      if (!usable) return 1;
      cudaGetLastError();  // Or the next case would report this error as its own.
    }
  }
  return 0;
}
