// The sum of sorted operands: CUB's merge, then its reduce by key.
#include <cub/device/device_merge.cuh>

#include "keyed_add.cuh"

int main() {
  return serve_add([](const Workload& workload, const auto& operands, const auto& ordered) {
    const int a_len = workload.fact("a.len"), b_len = workload.fact("b.len");
    return with_scratch([&operands, &ordered, a_len, b_len](void* scratch, size_t& bytes) {
      const auto keys = operands.keys.data();
      const auto values = operands.values.data();
      return cub::DeviceMerge::MergePairs(scratch, bytes, keys, values, a_len, keys + a_len, values + a_len, b_len,
                                          ordered.keys.data(), ordered.values.data(), cuda::std::less<>{}, stream);
    });
  });
}
