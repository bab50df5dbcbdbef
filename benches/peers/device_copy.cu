// The limit that memory sets: one device copy whose reads and writes add up to the given number of bytes.
#include "harness.cuh"

Timing copy_bytes(const std::string& bytes_moved) {
  const size_t len = std::stoull(bytes_moved) / 2 / sizeof(u32);
  const Buffer<u32> source(len), target(len);
  u32* word = source.data();
  for_each(len, [=] __device__(size_t i) { word[i] = u32(i + 1); });

  const auto enqueue = [&] {
    check(cudaMemcpyAsync(target.data(), source.data(), len * sizeof(u32), cudaMemcpyDeviceToDevice, stream));
  };
  return measure(enqueue, [&] { require(checksum(target.data(), len) == checksum(source.data(), len), "wrong copy"); });
}

int main() { return serve({{"copy", copy_bytes}}); }
