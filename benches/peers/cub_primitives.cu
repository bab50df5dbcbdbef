// CUB's radix sort of pairs and its exclusive scan, out of place.
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>

#include "harness.cuh"

template <class Key>
Timing sort_pairs(const std::string& folder) {
  constexpr int bits = 8 * sizeof(Key);
  const Workload workload(folder);
  const auto keys = workload.upload<Key>("keys.u" + std::to_string(bits));
  const auto values = workload.upload<u32>("values.u32");
  const int len = keys.len();
  const Buffer<Key> sorted_keys(len);
  const Buffer<u32> sorted_values(len);

  const Action sort = with_scratch([&](void* scratch, size_t& bytes) {
    return cub::DeviceRadixSort::SortPairs(scratch, bytes, keys.data(), sorted_keys.data(), values.data(),
                                           sorted_values.data(), len, 0, bits, stream);
  });
  return measure(sort, [&] {
    workload.expect("sorted.keys", checksum(sorted_keys.data(), len));
    workload.expect("sorted.values", checksum(sorted_values.data(), len));
  });
}

Timing exclusive_scan(const std::string& folder) {
  const Workload workload(folder);
  const auto terms = workload.upload<u32>("terms.u32");
  const int len = terms.len();
  const Buffer<u32> sums(len);

  const Action scan = with_scratch([&](void* scratch, size_t& bytes) {
    return cub::DeviceScan::ExclusiveSum(scratch, bytes, terms.data(), sums.data(), len, stream);
  });
  return measure(scan, [&] { workload.expect("sums", checksum(sums.data(), len)); });
}

int main() { return serve({{"sort32", sort_pairs<u32>}, {"sort64", sort_pairs<u64>}, {"scan", exclusive_scan}}); }
