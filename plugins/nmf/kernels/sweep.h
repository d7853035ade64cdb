// A sweep of coordinate descent. Rows do not depend on each other, so one thread takes each through all its columns.

#ifdef __CUDACC__
__device__
#endif
    inline T
    sweep_row(const T* a, const T* gradient, const T* hessian, T* swept) {
    T slopes[k], violation = 0;
    for (int r = 0; r < k; ++r) slopes[r] = gradient[r];
    for (int t = 0; t < k; ++t) {
        const T old = a[t], slope = slopes[t], curvature = hessian[t * k + t];
        const T free = curvature > 0 ? old - slope / curvature : old, bounded = free < 0 ? 0 : free;
        violation += slope < 0 ? -slope : old == 0 ? 0 : slope;
        for (int r = 0; r < k; ++r) slopes[r] += (bounded - old) * hessian[t * k + r];
        swept[t] = bounded;
    }
    return violation;
}

#ifdef __CUDACC__
__global__ void sweep(const T* a, const T* gradient, const T* hessian, T* swept, T* violation, long long n) {
    const long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) violation[i] = sweep_row(a + i * k, gradient + i * k, hessian, swept + i * k);
}
#else
void sweep(const T* a, const T* gradient, const T* hessian, T* swept, T* violation, long long, long long first,
           long long last) {
    for (long long i = first; i < last; ++i)
        violation[i] = sweep_row(a + i * k, gradient + i * k, hessian, swept + i * k);
}
#endif
