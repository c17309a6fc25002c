// cuBLASLt as a plain column-major product.
#include "cuda/emulator/emulator.hpp"

#include <cublasLt.h>

#include <bit>
#include <cstring>
#include <map>

namespace emulator {
namespace {

/// The attributes of any of the descriptors, as numbers.
struct Attributes {
  std::int64_t get(int attribute, std::int64_t usual = 0) const {
    return values.contains(attribute) ? values.at(attribute) : usual;
  }

  std::map<int, std::int64_t> values;
};

Attributes& attributes(const void* descriptor) {
  return *static_cast<Attributes*>(const_cast<void*>(descriptor));
}

template <class Descriptor>
cublasStatus_t create(Descriptor* made, std::map<int, std::int64_t> values = {}) {
  *made = reinterpret_cast<Descriptor>(new Attributes{std::move(values)});
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t destroy(void* descriptor) {
  delete &attributes(descriptor);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t set(void* descriptor, int attribute, const void* value, std::size_t bytes,
                   bool is_wide) {
  if (bytes != (is_wide ? 8 : 4)) return CUBLAS_STATUS_INVALID_VALUE;
  std::memcpy(&(attributes(descriptor).values[attribute] = 0), value, bytes);
  return CUBLAS_STATUS_SUCCESS;
}

/// Matrices as the product takes them.
class Factor {
 public:
  Factor(const void* data, const Attributes& layout, bool is_transposed, std::uint64_t alignment)
      : rows(layout.get(CUBLASLT_MATRIX_LAYOUT_ROWS)),
        columns(layout.get(CUBLASLT_MATRIX_LAYOUT_COLS)),
        batch(layout.get(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 1)),
        type(layout.get(CUBLASLT_MATRIX_LAYOUT_TYPE)),
        across_(layout.get(CUBLASLT_MATRIX_LAYOUT_LD)),
        batch_stride_(layout.get(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET)) {
    require(std::bit_cast<std::uint64_t>(data) % alignment == 0,
            "a matrix is aligned for its algorithm");
    require(rows > 0 && columns > 0 && across_ >= rows && batch_stride_ >= 0,
            "columns do not overlap");
    const std::size_t size = type == CUDA_R_64F ? 8 : type == CUDA_R_32F ? 4 : 2;
    data_ = reach(data, (offset(batch - 1, rows - 1, columns - 1) + 1) * size);
    if (!is_transposed) return;
    std::swap(rows, columns);
    std::swap(down_, across_);
  }

  double get(std::int64_t index, std::int64_t row, std::int64_t column) const {
    const std::int64_t at = offset(index, row, column);
    if (type == CUDA_R_16BF)
      return std::bit_cast<float>(std::uint32_t{as<std::uint16_t>()[at]} << 16);
    return type == CUDA_R_64F ? as<double>()[at] : as<float>()[at];
  }

  void put(std::int64_t index, std::int64_t row, std::int64_t column, double value) const {
    const std::int64_t at = offset(index, row, column);
    type == CUDA_R_64F ? as<double>()[at] = value : as<float>()[at] = value;
  }

  std::int64_t rows, columns, batch, type;

 private:
  std::int64_t offset(std::int64_t index, std::int64_t row, std::int64_t column) const {
    return index * batch_stride_ + row * down_ + column * across_;
  }
  template <class T>
  T* as() const {
    return reinterpret_cast<T*>(data_);
  }

  std::int64_t down_ = 1, across_, batch_stride_;
  std::byte* data_;
};

}  // namespace
}  // namespace emulator

using namespace emulator;

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  require_context();
  return create(handle);
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type,
                                          std::uint64_t rows, std::uint64_t columns,
                                          std::int64_t leading) {
  return create(layout, {{CUBLASLT_MATRIX_LAYOUT_TYPE, type},
                         {CUBLASLT_MATRIX_LAYOUT_ROWS, rows},
                         {CUBLASLT_MATRIX_LAYOUT_COLS, columns},
                         {CUBLASLT_MATRIX_LAYOUT_LD, leading}});
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* operation,
                                        cublasComputeType_t compute, cudaDataType_t scale) {
  return create(operation, {{CUBLASLT_MATMUL_DESC_COMPUTE_TYPE, compute},
                            {CUBLASLT_MATMUL_DESC_SCALE_TYPE, scale}});
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* wishes) {
  return create(wishes);
}
cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
  return destroy(layout);
}
cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t operation) {
  return destroy(operation);
}
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t wishes) {
  return destroy(wishes);
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t layout,
                                                cublasLtMatrixLayoutAttribute_t attribute,
                                                const void* value, std::size_t bytes) {
  return set(layout, attribute, value, bytes,
             attribute == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET);
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t operation,
                                              cublasLtMatmulDescAttributes_t attribute,
                                              const void* value, std::size_t bytes) {
  return set(operation, attribute, value, bytes, attribute == CUBLASLT_MATMUL_DESC_BIAS_POINTER);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t wishes,
                                                    cublasLtMatmulPreferenceAttributes_t attribute,
                                                    const void* value, std::size_t bytes) {
  return set(wishes, attribute, value, bytes,
             attribute == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES);
}

/// The algorithm needs all the alignment and the workspace that it was promised.
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(
    cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t /*operation*/, cublasLtMatrixLayout_t /*a*/,
    cublasLtMatrixLayout_t /*b*/, cublasLtMatrixLayout_t /*c*/, cublasLtMatrixLayout_t /*d*/,
    cublasLtMatmulPreference_t wishes, int /*wanted*/, cublasLtMatmulHeuristicResult_t results[],
    int* found) {
  require_context();
  if (number("DECLINES") != 0) return CUBLAS_STATUS_NOT_SUPPORTED;
  results[0] = {.state = CUBLAS_STATUS_SUCCESS};
  results[0].workspaceSize = results[0].algo.data[4] =
      attributes(wishes).get(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES);
  for (int matrix = 0; matrix < 4; ++matrix) {
    results[0].algo.data[matrix] =
        attributes(wishes).get(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES + matrix, 256);
  }
  *found = 1;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t operation,
                              const void* alpha, const void* a, cublasLtMatrixLayout_t a_layout,
                              const void* b, cublasLtMatrixLayout_t b_layout, const void* beta,
                              const void* /*c*/, cublasLtMatrixLayout_t /*c_layout*/, void* d,
                              cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* algorithm, void* workspace,
                              std::size_t workspace_bytes, cudaStream_t stream) {
  const Lock lock(mutex());
  const Attributes& how = attributes(operation);
  const std::size_t blas_workspace = algorithm->data[4];
  const Factor left(a, attributes(a_layout), how.get(CUBLASLT_MATMUL_DESC_TRANSA) == CUBLAS_OP_T,
                    algorithm->data[0]);
  const Factor right(b, attributes(b_layout), how.get(CUBLASLT_MATMUL_DESC_TRANSB) == CUBLAS_OP_T,
                     algorithm->data[1]);
  const Factor result(d, attributes(d_layout), false, algorithm->data[3]);
  require(left.columns == right.rows && left.rows == result.rows && right.columns == result.columns,
          "the sizes fit");
  require(left.batch == result.batch && right.batch == result.batch, "the batches are equal");
  const bool is_double = result.type == CUDA_R_64F;
  const std::int64_t compute = how.get(CUBLASLT_MATMUL_DESC_COMPUTE_TYPE);
  require(left.type == right.type && how.get(CUBLASLT_MATMUL_DESC_SCALE_TYPE) == result.type &&
              (compute == CUBLAS_COMPUTE_64F) == is_double,
          "the types go together");
  const auto read = [=](const void* real, std::int64_t i = 0) {
    return is_double ? static_cast<const double*>(real)[i] : static_cast<const float*>(real)[i];
  };
  require(read(alpha) == 1 && read(beta) == 0, "a product replaces its result");
  require(std::bit_cast<std::uint64_t>(workspace) % 256 == 0 && workspace_bytes >= blas_workspace,
          "the workspace is aligned and large enough");
  std::byte* const spoiled = reach(workspace, blas_workspace);
  const std::byte* bias = nullptr;
  if (how.get(CUBLASLT_MATMUL_DESC_EPILOGUE) == CUBLASLT_EPILOGUE_BIAS) {
    const std::int64_t address = how.get(CUBLASLT_MATMUL_DESC_BIAS_POINTER);
    require(address % 16 == 0, "the bias is aligned");
    bias = reach(std::bit_cast<void*>(address), result.rows * (is_double ? 8 : 4));
    ++number("BIAS_EPILOGUES");
  }
  const auto cut = [=](double x) {
    return compute == CUBLAS_COMPUTE_32F_FAST_TF32 ? to_tf32(x) : x;
  };
  enqueue(stream, [=] {
    std::memset(spoiled, 0xff, blas_workspace);
    for (std::int64_t n = 0; n < result.batch; ++n) {
      for (std::int64_t j = 0; j < result.columns; ++j) {
        for (std::int64_t i = 0; i < result.rows; ++i) {
          double total = bias != nullptr ? read(bias, i) : 0;
          for (std::int64_t k = 0; k < left.columns; ++k)
            total += cut(left.get(n, i, k)) * cut(right.get(n, k, j));
          result.put(n, i, j, total);
        }
      }
    }
    return true;
  });
  return CUBLAS_STATUS_SUCCESS;
}
