#pragma once

#include <memory>
#include <string>
#include <vector>

#include "expr/dtype.hpp"

namespace kiln::runtime {

// The way to the other processes of a launcher. The MPI part makes them, through kiln_open_link.
class Link {
public:
    virtual ~Link() = default;

    // Every rank must call these two.
    virtual std::vector<std::string> all_gather(const std::string& own) = 0;
    // In place. `dtype` is I64, F32 or F64.
    virtual void add_up(void* numbers, std::size_t count, expr::DType dtype) = 0;

    // Tells the others, without waiting for them, to stop what they are doing. Each must then hear it.
    virtual void raise_alarm() = 0;
    virtual bool is_alarmed() noexcept = 0;
    virtual void hear_alarm(int from) = 0;

    int rank = 0, size = 1;
    // Its place among the ranks on its machine, and how many of those may run on its cores, itself included.
    int local_rank = 0, core_sharers = 1;
};

}  // namespace kiln::runtime
