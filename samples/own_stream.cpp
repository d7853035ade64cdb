// Runs kiln on the host's own CUDA stream and memory: nothing is copied, and only that stream is waited for.

#include <cuda_runtime.h>

#include <iostream>
#include <kiln/kiln.hpp>

namespace {

void check(cudaError_t status) {
    if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

}  // namespace

int main() try {
    std::array<float, 4> numbers{1, 4, 9, 16};
    cudaStream_t stream = nullptr;
    float *in = nullptr, *out = nullptr;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    check(cudaMallocAsync(&in, sizeof numbers, stream));
    check(cudaMallocAsync(&out, sizeof numbers, stream));
    {
        const kiln::Runtime rt({.cuda_stream = stream});
        const kiln::Tensor x = rt.wrap(in, {4}, {}, 0), y = rt.wrap(out, {4}, {}, 0);

        check(cudaMemcpyAsync(in, numbers.data(), sizeof numbers, cudaMemcpyHostToDevice, stream));
        rt.function("lambda x: cumsum(sqrt(x))").call({.positional = {x}, .out = {y}});
        check(cudaMemcpyAsync(numbers.data(), out, sizeof numbers, cudaMemcpyDeviceToHost, stream));
        check(cudaStreamSynchronize(stream));
    }
    for (const float number : numbers) std::cout << number << '\n';
    check(cudaFreeAsync(in, stream));
    check(cudaFreeAsync(out, stream));
    check(cudaStreamDestroy(stream));
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
