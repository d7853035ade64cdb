"""The samples in the language alone on a GPU, against CuPy, with kernels written by hand, and PyTorch."""

from typing import Any

import cupy
import cupyx.scipy.ndimage
import gpu_rows
import numpy as np
import samples_common as common
import torch
from measure import Case, Row

RAYS = """
__device__ float dot(float3 a, float3 b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
__device__ float3 plus(float3 a, float t, float3 b) { return {a.x + t * b.x, a.y + t * b.y, a.z + t * b.z}; }
__device__ float3 unit(float3 v) { return plus({}, rsqrtf(dot(v, v)), v); }
__device__ float3 three(float4 v) { return {v.x, v.y, v.z}; }
__device__ int nearest(float3 origin, float3 ray, const float4* spheres, int count, float& distance) {
    int which = -1;
    distance = 1e30f;
    for (int i = 0; i < count; ++i) {
        const float4 sphere = spheres[2 * i];
        const float3 way = plus(three(sphere), -1, origin), aside = plus(way, -dot(way, ray), ray);
        const float inside = sphere.w * sphere.w - dot(aside, aside);
        if (inside < 0) continue;
        const float entry = dot(way, ray) - sqrtf(inside);
        if (0 < entry && entry < distance) distance = entry, which = i;
    }
    return which;
}
extern "C" __global__ void render(const float4* spheres, int count, int width, int height, int bounces, float3* out) {
    const int column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
    if (column >= width || row >= height) return;
    const float3 sun{-0.48f, 0.8f, -0.36f};
    float3 origin{0, 1.7f, -6.5f}, colour{};
    float3 ray = unit({(column + 0.5f) / width - 0.5f, (height * 0.5f - row - 0.5f) / width - 0.14f, 1});
    float share = 1, distance;
    while (bounces--) {
        const int which = nearest(origin, ray, spheres, count, distance);
        if (which < 0) {
            colour = plus(colour, share, plus({0.8f, 0.88f, 1}, fmaxf(ray.y, 0), {-0.7f, -0.58f, -0.1f}));
            break;
        }
        origin = plus(origin, distance, ray);
        const float3 normal = unit(plus(origin, -1, three(spheres[2 * which])));
        const float4 surface = spheres[2 * which + 1];
        ray = plus(ray, -2 * dot(ray, normal), normal);
        float light = 0.15f;
        if (dot(normal, sun) > 0 && nearest(origin, sun, spheres, count, distance) < 0) {
            float highlight = fmaxf(dot(ray, sun), 0);
            for (int i = 0; i < 6; ++i) highlight *= highlight;
            light += 0.85f * dot(normal, sun);
            colour = plus(colour, share * highlight, {1, 1, 1});
        }
        colour = plus(colour, share * (1 - surface.w) * light, three(surface));
        share *= surface.w;
    }
    out[row * width + column] = colour;
}"""

ESCAPE = """
float x = c.real(), y = c.imag();
int steps = 1;
for (; steps < limit && x * x + y * y <= 256; ++steps) {
    const float next = x * x - y * y + c.real();
    y = (x + x) * y + c.imag();
    x = next;
}
smooth = steps < limit ? steps + 1 - log2f(log2f(x * x + y * y) / 8) : limit;"""


def rays(odd: bool) -> Case:
    width, height, spheres = 3840 - 3 * odd, 2160 - 3 * odd, cupy.asarray(common.SPHERES)
    kernel, sizes = cupy.RawKernel(RAYS, "render"), np.array([len(spheres), width, height, common.BOUNCES], np.int32)

    def by_hand() -> Any:
        picture = cupy.empty((height, width, 3), np.float32)
        kernel(((width + 15) // 16, (height + 7) // 8), (16, 8), (spheres, *sizes, picture))
        return picture

    return common.rays(spheres, width, height, {"CuPy": by_hand})


def blur(odd: bool) -> Case:
    picture = gpu_rows.uniform(0, 1, 2160 - odd, 3840 - 3 * odd, 3)
    on_cupy, weights = cupy.from_dlpack(picture), torch.from_numpy(common.gaussian_weights()).cuda()
    planes, down = picture.permute(2, 0, 1)[:, None].contiguous(), weights[None, None, :, None]

    def by_torch() -> Any:
        """It is handed planes, and pads with zeros."""
        with torch.backends.cudnn.flags(enabled=True, benchmark=True, allow_tf32=False):
            return torch.conv2d(torch.conv2d(planes, down, padding="same"), down.mT, padding="same")

    sigmas = common.SIGMA, common.SIGMA, 0
    peers = {"CuPy": lambda: cupyx.scipy.ndimage.gaussian_filter(on_cupy, sigmas), "PyTorch": by_torch}
    return common.blur(picture.cpu().numpy(), picture, peers)


def mandelbrot(odd: bool) -> Case:
    c = common.plane(3840 - 3 * odd, 2160 - 3 * odd)
    kernel, on_cupy = cupy.ElementwiseKernel("complex64 c, int32 limit", "float32 smooth", ESCAPE), cupy.asarray(c)
    return common.mandelbrot(c, on_cupy, {"CuPy": lambda: kernel(on_cupy, common.LIMIT)})


def market(odd: bool) -> Case:
    side = 1024 - 3 * odd
    return common.market(side, {"CuPy": lambda: common.market_by(cupy, cupyx.scipy.ndimage.label, side)})


ROWS = {
    "raytracer": Row(1, rays),
    "blur": Row(1, blur),
    "mandelbrot": Row(1, mandelbrot),
    "black-scholes": Row(1.15, lambda odd: gpu_rows.options(odd, (common.SAMPLES / "black-scholes.kiln").read_text())),
    "market": Row(1, market),
}
