// The ops of the formats whose library this build lacks.

#include "files.hpp"

#define KILN_MISSING_FORMAT(format, name, package)                                                      \
    Value load_##format(const Job&) {                                                                   \
        refuse_file("this build of kiln has no " name " support; install " package " and build again"); \
    }                                                                                                   \
    void save_##format(const Job& job) { load_##format(job); }

namespace formats {

#ifndef KILN_WITH_HDF5
KILN_MISSING_FORMAT(hdf5, "HDF5", "libhdf5-dev")
#endif
#ifndef KILN_WITH_SAFETENSORS
KILN_MISSING_FORMAT(safetensors, "safetensors", "nlohmann-json3-dev")
#endif
#ifndef KILN_WITH_PNG
KILN_MISSING_FORMAT(png, "PNG", "libpng-dev")
#endif
#ifndef KILN_WITH_JPEG
KILN_MISSING_FORMAT(jpeg, "JPEG", "libjpeg-dev")
#endif
#ifndef KILN_WITH_WAV
KILN_MISSING_FORMAT(wav, "WAV", "libsndfile1-dev")
#endif

}  // namespace formats
