#pragma once

#include <chrono>
#include <set>

#include "runtime/calls/engine.hpp"
#include "runtime/calls/limits.hpp"
#include "runtime/ranks/ranks.hpp"
#include "runtime/registry.hpp"

// What a host program holds: its definitions, its plugins and its caches. A scope is one too, which shares its host's
// plugins, device and kernels.
struct kiln_runtime final : kiln::runtime::Formats {
public:
    using Value = kiln::runtime::Value;
    using Options = kiln::runtime::Options;

    explicit kiln_runtime(const kiln_config& config);
    kiln_runtime(kiln_runtime& host, const kiln_limits& limits);
    kiln_runtime(const kiln_runtime&) = delete;
    ~kiln_runtime() override;

    // The device that the options name, or else the runtime's, which starts on first use.
    kiln::runtime::Device& device(const Options& options = {});
    // What the runtime's device was asked to be, and whether the host asked at all.
    const std::string& device_name() const { return device_name_; }
    bool has_chosen_device() const { return has_chosen_device_; }
    Value call(const kiln::runtime::Request& request, Options options);
    // Holds `work` to the limits. If that fails on one rank, it fails on all.
    Value together(double timeout, const std::function<Value()>& work);
    void synchronize();
    Value stats(bool reset);
    void warn(const std::string& text) const override;
    // Throws if the host cancels.
    void report_progress(const std::string& task, double fraction) const;
    // Refuses, in a scope, what could reach files or run unchecked code.
    void require_trust(std::string_view what) const;

    // ops.cpp
    Value call_op(const std::string& name, const Value& inputs, Options options);
    bool handles(const std::string& extension, bool saving) override;
    std::vector<std::string> option_names(const std::string& extension) override;
    Value load(const std::string& extension, const std::filesystem::path& path, const Value& options) override;
    void save(const std::string& extension, const std::filesystem::path& path, const Value& value) override;

private:
    // Declared first, so that it goes after the kernels that ran on it.
    std::shared_ptr<kiln::runtime::Device> stream_device_;

public:
    kiln_runtime* const host = nullptr;
    kiln::runtime::Limits limits;
    kiln::runtime::Ranks ranks;
    std::shared_ptr<kiln::runtime::Catalogue> plugins;
    kiln::runtime::Registry registry;
    kiln::runtime::Engine engine;

private:
    Value perform_op(const std::string& name, const Value& given_inputs, const Value& accepted, Options options);

    kiln_config config_;
    std::string device_name_;
    bool has_chosen_device_;
    std::atomic<kiln::runtime::Device*> own_device_ = nullptr, latest_device_ = nullptr;
    std::mutex mutex_;
    std::set<kiln::runtime::Device*> used_devices_;
    std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();
};
