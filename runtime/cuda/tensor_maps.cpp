#include "runtime/cuda/tensor_maps.hpp"

namespace kiln::runtime {

TensorMaps tensor_maps(char* matrix, const expr::RawLaunch::Tiling& tiling) {
    TensorMaps maps{};
    const std::array<cuuint32_t, 2> box{cuuint32_t(tiling.tile_columns), cuuint32_t(tiling.tile_rows)}, steps{1, 1};
    const cuuint64_t stride = 16 * tiling.columns;
    // The memory is slow over short runs, unless the cache asks it for their neighbours too.
    const auto promotion =
        tiling.tile_columns < 64 ? CU_TENSOR_MAP_L2_PROMOTION_L2_256B : CU_TENSOR_MAP_L2_PROMOTION_L2_128B;
    const auto swizzle = tiling.tile_columns == 32 ? CU_TENSOR_MAP_SWIZZLE_128B : CU_TENSOR_MAP_SWIZZLE_NONE;
    for (std::int64_t first = 0; first < 4; ++first) {
        const std::int64_t start = first * tiling.columns, before = start % 4;
        const std::array<cuuint64_t, 2> sizes{cuuint64_t(before + tiling.columns),
                                              cuuint64_t(expr::ceil_div(tiling.rows - first, 4))};
        KILN_CU(cuTensorMapEncodeTiled, &maps.at(first), CU_TENSOR_MAP_DATA_TYPE_UINT32, 2,
                matrix + 4 * (start - before), sizes.data(), &stride, box.data(), steps.data(),
                CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle, promotion, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    }
    return maps;
}

}  // namespace kiln::runtime
