kiln-plugin: 1
name: formats
version: 0.1.0
summary: HDF5, safetensors, Matrix Market, PNG, JPEG and WAV files
library: kiln_formats
formats:
  .h5: &hdf5 {load: load_hdf5, save: save_hdf5}
  .hdf5: *hdf5
  .safetensors: {load: load_safetensors, save: save_safetensors}
  .mtx: {load: load_mtx, save: save_mtx}
  .png: {load: load_png, save: save_png}
  .jpg: &jpeg {load: load_jpeg, save: save_jpeg}
  .jpeg: *jpeg
  .wav: {load: load_wav, save: save_wav}
ops:
  load_hdf5:
    summary: Read the only dataset, or a record of them all, as `value`.
    inputs:
      path: &path {type: path, help: The file.}
      dataset: {type: word, optional: true, help: "The dataset or group to read, such as train/x."}
      rows: {type: bool, default: false, help: "Give sources of rows, for data larger than memory."}
      external: {type: bool, default: false, help: Read the other files that this one names.}
  save_hdf5:
    summary: Write an array as a dataset, or a record as groups of them.
    inputs: &anything {path: *path, value: {type: any, help: What to write.}}
  load_safetensors:
    summary: Read a record of arrays, as `value`.
    inputs: {path: *path, tensor: {type: word, optional: true, help: The one array to read.}}
  save_safetensors:
    summary: Write a record of arrays.
    inputs: &record {path: *path, value: {type: record, help: What to write.}}
  load_mtx:
    summary: Read a Matrix Market file, as CSR or dense.
    inputs: &file {path: *path}
    outputs: &array {value: {type: array, help: What the file holds.}}
  save_mtx:
    summary: Write a CSR or dense matrix.
    inputs: {path: *path, value: {type: array, help: What to write.}}
  load_png: {summary: Read height x width (x channels) pixels., inputs: *file, outputs: *array}
  save_png: {summary: Write an array or a figure as an image., inputs: *anything}
  load_jpeg: {summary: Read height x width (x 3) pixels., inputs: *file, outputs: *array}
  save_jpeg: {summary: Write an array or a figure as an image., inputs: *anything}
  load_wav:
    summary: Read a sound.
    inputs: *file
    outputs:
      samples: {type: array, help: "Frames x channels, with 1 as full scale."}
      rate: {type: int, help: Frames a second.}
  save_wav: {summary: Write a record of samples and rate as 16-bit PCM., inputs: *record}
