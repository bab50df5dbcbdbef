// The sum of CSR operands by cuSPARSE's csrgeam2, with every buffer allocated beforehand.
#include <cusparse.h>

#include "harness.cuh"

void check(cusparseStatus_t status) {
  if (status != CUSPARSE_STATUS_SUCCESS) throw std::runtime_error(cusparseGetErrorString(status));
}

struct Csr {
  Buffer<int> offsets, cols;
  Buffer<float> values;
};

Csr upload_csr(const Workload& workload, const std::string& name) {
  return {workload.upload<int>(name + ".offsets.u32"), workload.upload<int>(name + ".cols.u32"),
          workload.upload<float>(name + ".values.f32")};
}

Timing add(const std::string& folder) {
  cusparseHandle_t handle;
  check(cusparseCreate(&handle));
  const std::shared_ptr<cusparseContext> owned_handle(handle, cusparseDestroy);
  check(cusparseSetStream(handle, stream));
  cusparseMatDescr_t general;
  check(cusparseCreateMatDescr(&general));
  const std::shared_ptr<cusparseMatDescr> owned_descriptor(general, cusparseDestroyMatDescr);

  const Workload workload(folder);
  const Csr a = upload_csr(workload, "a"), b = upload_csr(workload, "b");
  const int order = workload.fact("order"), a_len = a.cols.len(), b_len = b.cols.len();
  const Csr sum{Buffer<int>(order + 1), Buffer<int>(a_len + b_len), Buffer<float>(a_len + b_len)};

  // The size query and the sum differ only in their last argument.
  const float one = 1;
  const auto geam = [&](auto function, auto last) {
    check(function(handle, order, order,
                   &one, general, a_len, a.values.data(), a.offsets.data(), a.cols.data(),
                   &one, general, b_len, b.values.data(), b.offsets.data(), b.cols.data(),
                   general, sum.values.data(), sum.offsets.data(), sum.cols.data(), last));
  };
  size_t bytes = 0;
  geam(cusparseScsrgeam2_bufferSizeExt, &bytes);
  const Buffer<char> scratch(bytes);

  int len = 0;
  const auto enqueue = [&] {
    check(cusparseXcsrgeam2Nnz(handle, order, order,
                               general, a_len, a.offsets.data(), a.cols.data(),
                               general, b_len, b.offsets.data(), b.cols.data(),
                               general, sum.offsets.data(), &len, scratch.data()));
    geam(cusparseScsrgeam2, scratch.data());
  };
  return measure(enqueue, [&] {
    workload.expect("sum.len", len);
    workload.expect("sum.offsets", checksum(sum.offsets.data(), order + 1));
    workload.expect("sum.cols", checksum(sum.cols.data(), len));
    workload.expect("sum.values", checksum(sum.values.data(), len));
  });
}

int main() { return serve({{"add", add}}); }
