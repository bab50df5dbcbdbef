// A + B as CUB sees it: bring (key, value) pairs into order, then sum the values of equal keys.
//
// The clock covers only those two steps. Coordinates are packed beforehand into the narrowest keys that hold them,
// the result stays packed, and its length goes straight to mapped host memory.
#pragma once

#include <cub/device/device_reduce.cuh>
#include <cuda/std/bit>
#include <cuda/std/functional>

#include "harness.cuh"

template <class Key>
struct Pairs {
  explicit Pairs(size_t len) : keys(len), values(len) {}

  Buffer<Key> keys;
  Buffer<float> values;
};

inline int key_bits(const Workload& workload) {
  const u64 order = workload.fact("order");
  return cuda::std::bit_width(order * order - 1);
}

// Uploads operand `name` into `pairs`, from index `start` on.
template <class Key>
void pack(const Workload& workload, const std::string& name, const Pairs<Key>& pairs, size_t start) {
  const auto rows = workload.upload<u32>(name + ".rows.u32"), cols = workload.upload<u32>(name + ".cols.u32");
  const auto values = workload.upload<float>(name + ".values.f32");
  const u64 order = workload.fact("order");
  const u32 *row = rows.data(), *col = cols.data();
  Key* key = pairs.keys.data() + start;
  for_each(rows.len(), [=] __device__(size_t i) { key[i] = Key(row[i] * order + col[i]); });
  check(cudaMemcpyAsync(pairs.values.data() + start, values.data(), values.len() * sizeof(float),
                        cudaMemcpyDeviceToDevice, stream));
  finish();
}

template <class Key>
void verify_sum(const Workload& workload, const Pairs<Key>& sum, size_t len) {
  workload.expect("sum.len", len);
  const Buffer<u32> rows(len), cols(len);
  const u64 order = workload.fact("order");
  const Key* key = sum.keys.data();
  u32 *row = rows.data(), *col = cols.data();
  for_each(len, [=] __device__(size_t i) {
    row[i] = u32(key[i] / order);
    col[i] = u32(key[i] % order);
  });
  workload.expect("sum.rows", checksum(rows.data(), len));
  workload.expect("sum.cols", checksum(cols.data(), len));
  workload.expect("sum.values", checksum(sum.values.data(), len));
}

// `arrange(workload, operands, ordered)` returns the action that orders `operands`, A followed by B, into `ordered`.
template <class Key, class Arrange>
Timing add_with_keys(const Workload& workload, Measure measure, Arrange arrange) {
  const int a_len = workload.fact("a.len"), len = a_len + workload.fact("b.len");
  const Pairs<Key> operands(len), ordered(len), sum(len);
  pack(workload, "a", operands, 0);
  pack(workload, "b", operands, a_len);

  int* sum_len = nullptr;
  check(cudaHostAlloc(&sum_len, sizeof(int), cudaHostAllocMapped));
  const std::shared_ptr<int> owned_len(sum_len, cudaFreeHost);
  *sum_len = 0;

  const Action order = arrange(workload, operands, ordered);
  const Action reduce = with_scratch([&](void* scratch, size_t& bytes) {
    return cub::DeviceReduce::ReduceByKey(scratch, bytes, ordered.keys.data(), sum.keys.data(), ordered.values.data(),
                                          sum.values.data(), sum_len, cuda::std::plus<>{}, len, stream);
  });
  const auto enqueue = [&] {
    order();
    reduce();
  };
  return measure(enqueue, [&] { verify_sum(workload, sum, *sum_len); });
}

// Serves the cases `direct` and `graph`.
template <class Arrange>
int serve_add(Arrange arrange) {
  const auto add = [arrange](Measure measure) -> Case {
    return [arrange, measure](const std::string& folder) {
      const Workload workload(folder);
      return key_bits(workload) <= 32 ? add_with_keys<u32>(workload, measure, arrange)
                                      : add_with_keys<u64>(workload, measure, arrange);
    };
  };
  return serve({{"direct", add(measure)}, {"graph", add(measure_as_graph)}});
}
