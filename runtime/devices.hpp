#pragma once

// The devices of this process.

#include <optional>

#include "runtime/device.hpp"

namespace kiln::runtime {

// Takes auto, cpu, cuda, cuda:N, or interpreter (the CPU without a compiler).
Device& device_named(std::string_view name);
// Refuses a name that is none of those, without starting any device.
void check_device_name(std::string_view name);
// Makes auto and cuda mean the GPU of this number, counting round if there are fewer.
void prefer_gpu(int number);
Device& host_device();
Device& gpu_device(int ordinal);
// A GPU that works on a host's stream, in that stream's context, for as long as the result lives.
std::shared_ptr<Device> gpu_on_stream(void* stream);

struct Finding {
    std::string name;
    bool found;
    // A version, or what is missing and how to get it.
    std::string detail;
};
std::vector<Finding> survey_machine();

// What the CUDA part exports, as kiln_cuda_part.
struct CudaPart {
    int (*count)();
    Device* (*open)(int ordinal);
    std::shared_ptr<Device> (*open_on_stream)(void* stream);
    void (*survey)(std::vector<Finding>& findings);
};

// Runs `probe`, which gives a version or throws why it cannot.
template <class Probe>
Finding finding(std::string name, Probe probe) {
    try {
        return {name, true, probe()};
    } catch (const expr::Error& error) {
        return {std::move(name), false, error.what()};
    }
}

}  // namespace kiln::runtime
