// A warp for each row. An element is added to by one lane alone, so its sum is in order.

__global__ void add_in_rows(const int* columns, const T* values, long long width, T* rows, long long n, long long k) {
    const long long i = blockIdx.x * 8LL + threadIdx.x / 32;
    const int lane = threadIdx.x % 32;
    if (i >= n) return;
    T* const row = rows + i * width;
    if (width * sizeof(T) % 16 == 0)
        for (long long at = lane; at < width * sizeof(T) / 16; at += 32) reinterpret_cast<uint4*>(row)[at] = {};
    else
        for (long long column = lane; column < width; column += 32) row[column] = 0;
    __syncwarp();
    for (long long j = i * k; j < (i + 1) * k; ++j) {
        const int column = columns[j];
        if (column >= 0 && column < width && column % 32 == lane) row[column] += values[j];
    }
}
