# A hand-written kernel with a slot for the user's function. The definition serves every call that it does not.
kiln: 1
kernels:
  row_totals:
    arguments: {x: "T[rows, columns]", f: T(T)}
    results: {totals: "T[rows]"}
    definition: "lambda x, f: sum(f(x), axis=1)"
    cuda:
      grid: rows
      block: 32
      source: |
        __global__ void row_totals(const T* x, T* totals, long long rows, long long columns) {
            T total = 0;
            for (long long j = threadIdx.x; j < columns; j += 32) total += f(x[blockIdx.x * columns + j]);
            for (int gap = 16; gap > 0; gap /= 2) total += __shfl_down_sync(~0U, total, gap);
            if (threadIdx.x == 0) totals[blockIdx.x] = total;
        }
    cpu:
      units: rows
      grain: 64
      source: |
        void row_totals(const T* x, T* totals, long long rows, long long columns, long long first, long long last) {
            for (long long i = first; i < last; ++i) {
                T total = 0;
                for (long long j = 0; j < columns; ++j) total += f(x[i * columns + j]);
                totals[i] = total;
            }
        }
steps:
  x: arange(12.0).reshape(3, 4)
  squares: "row_totals(x, lambda v: v * v)"
print: [squares]
