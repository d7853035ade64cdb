#pragma once

// Each format's two ops. A loading one gives the file's value.

#include <kiln/plugin.hpp>

namespace formats {

using kiln::DType;
using kiln::Fields;
using kiln::Job;
using kiln::require;
using kiln::Shape;
using kiln::Tensor;
using kiln::Value;

Value load_hdf5(const Job& job);
void save_hdf5(const Job& job);
Value load_safetensors(const Job& job);
void save_safetensors(const Job& job);
Value load_mtx(const Job& job);
void save_mtx(const Job& job);
Value load_png(const Job& job);
void save_png(const Job& job);
Value load_jpeg(const Job& job);
void save_jpeg(const Job& job);
Value load_wav(const Job& job);
void save_wav(const Job& job);

}  // namespace formats
