// The sum of unsorted operands: CUB's radix sort on the bits in use, then its reduce by key.
#include <cub/device/device_radix_sort.cuh>

#include "keyed_add.cuh"

int main() {
  return serve_add([](const Workload& workload, const auto& operands, const auto& ordered) {
    const int len = operands.keys.len(), bits = key_bits(workload);
    return with_scratch([&operands, &ordered, len, bits](void* scratch, size_t& bytes) {
      return cub::DeviceRadixSort::SortPairs(scratch, bytes, operands.keys.data(), ordered.keys.data(),
                                             operands.values.data(), ordered.values.data(), len, 0, bits, stream);
    });
  });
}
