// f(V, A B') B over the stored entries of V. A unit is a row. Any formula may call this, so indices are clamped.

inline long long clamped(long long x, long long most) { return x < 0 ? 0 : x > most ? most : x; }

inline T dot(const T* a, const T* b) {
#pragma clang fp reassociate(on)
    T total = 0;
#pragma clang loop vectorize(enable) unroll(disable)
    for (int r = 0; r < k; ++r) total += a[r] * b[r];
    return total;
}

void over_entries(const T* values, const int*, const int* columns, const long long* starts, const T* a, const T* b,
                  T* product, long long count, long long, long long, long long m, long long first, long long last) {
    // Sums of this many entries are added up apart, which keeps a long row accurate.
    constexpr long long run = 256;
    for (long long i = first; i < last; ++i) {
        T total[k] = {};
        const long long end = clamped(starts[i + 1], count);
        for (long long start = clamped(starts[i], count); start < end; start += run) {
            T part[k] = {};
            for (long long entry = start; entry < end && entry < start + run; ++entry) {
                const T* b_row = b + clamped(columns[entry], m - 1) * k;
                const T weight = f(values[entry], dot(a + i * k, b_row));
                for (int r = 0; r < k; ++r) part[r] += weight * b_row[r];
            }
            for (int r = 0; r < k; ++r) total[r] += part[r];
        }
        for (int r = 0; r < k; ++r) product[i * k + r] = total[r];
    }
}
