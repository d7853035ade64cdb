// The MPI part.

#include "runtime/ranks/link.hpp"

#include <mpi.h>
#include <sched.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "expr/error.hpp"
#include "expr/shape.hpp"

namespace kiln::runtime {
namespace {

// MPI counts in 32 bits, so bytes go in blocks and numbers in runs.
constexpr int block_bytes = 64, alarm_tag = 1;
constexpr std::size_t longest_run = 1 << 26;

void check(int result) {
    if (result == MPI_SUCCESS) return;
    std::string text(MPI_MAX_ERROR_STRING, '\0');
    int length = 0;
    MPI_Error_string(result, text.data(), &length);
    expr::fail(expr::ErrorKind::Io, "MPI failed: {}", text.substr(0, length));
}

bool is_finalized() {
    int flag = 0;
    MPI_Finalized(&flag);
    return flag != 0;
}

// A host that uses MPI itself has started it, and ends it.
void start_mpi() {
    int is_started = 0, provided = 0;
    check(MPI_Initialized(&is_started));
    if (is_started) return;
    check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided));
    std::atexit([] {
        if (!is_finalized()) MPI_Finalize();
    });
}

class Mpi final : public Link {
public:
    Mpi() {
        start_mpi();
        check(MPI_Comm_dup(MPI_COMM_WORLD, &all_));
        check(MPI_Comm_set_errhandler(all_, MPI_ERRORS_RETURN));
        check(MPI_Comm_rank(all_, &rank));
        check(MPI_Comm_size(all_, &size));
        check(MPI_Type_contiguous(block_bytes, MPI_BYTE, &block_));
        check(MPI_Type_commit(&block_));
        survey_machine();
    }
    Mpi(const Mpi&) = delete;
    ~Mpi() override {
        if (is_finalized()) return;
        MPI_Type_free(&block_);
        MPI_Comm_free(&all_);
    }

    std::vector<std::string> all_gather(const std::string& own) override {
        const std::int64_t length = std::ssize(own);
        std::vector<std::int64_t> lengths(size);
        check(MPI_Allgather(&length, 1, MPI_INT64_T, lengths.data(), 1, MPI_INT64_T, all_));
        std::vector<int> counts, starts;
        std::int64_t total = 0;
        for (const std::int64_t each : lengths) {
            starts.push_back(int(total));
            total += expr::ceil_div(each, block_bytes);
            if (!std::in_range<int>(total))
                expr::fail(expr::ErrorKind::Limit, "the ranks can gather at most 128 GiB at a time");
            counts.push_back(int(total) - starts.back());
        }
        std::string all(std::size_t(total) * block_bytes, '\0');
        own.copy(&all[std::size_t(starts[rank]) * block_bytes], own.size());
        check(MPI_Allgatherv(MPI_IN_PLACE, 0, block_, all.data(), counts.data(), starts.data(), block_, all_));
        std::vector<std::string> parts(size);
        for (int from = 0; from < size; ++from)
            parts[from] = all.substr(std::size_t(starts[from]) * block_bytes, lengths[from]);
        return parts;
    }

    void add_up(void* numbers, std::size_t count, expr::DType dtype) override {
        const MPI_Datatype type = dtype == expr::DType::F32   ? MPI_FLOAT
                                  : dtype == expr::DType::F64 ? MPI_DOUBLE
                                                              : MPI_INT64_T;
        for (std::size_t done = 0; done < count; done += longest_run)
            check(MPI_Allreduce(MPI_IN_PLACE, static_cast<char*>(numbers) + done * size_of(dtype),
                                int(std::min(longest_run, count - done)), type, MPI_SUM, all_));
    }

    void raise_alarm() override {
        for (int to = 0; to < size; ++to) {
            if (to == rank) continue;
            MPI_Request request = MPI_REQUEST_NULL;
            check(MPI_Isend(nullptr, 0, MPI_BYTE, to, alarm_tag, all_, &request));
            check(MPI_Request_free(&request));
        }
    }

    bool is_alarmed() noexcept override {
        int is_there = 0;
        MPI_Iprobe(MPI_ANY_SOURCE, alarm_tag, all_, &is_there, MPI_STATUS_IGNORE);
        return is_there != 0;
    }

    void hear_alarm(int from) override {
        check(MPI_Recv(nullptr, 0, MPI_BYTE, from, alarm_tag, all_, MPI_STATUS_IGNORE));
    }

private:
    void survey_machine() {
        MPI_Comm machine = MPI_COMM_NULL;
        int neighbours = 0;
        check(MPI_Comm_split_type(all_, MPI_COMM_TYPE_SHARED, rank, MPI_INFO_NULL, &machine));
        check(MPI_Comm_rank(machine, &local_rank));
        check(MPI_Comm_size(machine, &neighbours));
        cpu_set_t own{};
        sched_getaffinity(0, sizeof own, &own);
        std::vector<cpu_set_t> cores(neighbours);
        check(MPI_Allgather(&own, sizeof own, MPI_BYTE, cores.data(), sizeof own, MPI_BYTE, machine));
        check(MPI_Comm_free(&machine));
        const auto overlaps = [&own](cpu_set_t other) {
            CPU_AND(&other, &other, &own);
            return CPU_COUNT(&other) > 0;
        };
        core_sharers = std::max(int(std::ranges::count_if(cores, overlaps)), 1);
    }

    MPI_Comm all_ = MPI_COMM_NULL;
    MPI_Datatype block_ = MPI_DATATYPE_NULL;
};

}  // namespace
}  // namespace kiln::runtime

extern "C" __attribute__((visibility("default"))) kiln::runtime::Link* kiln_open_link() {
    return new kiln::runtime::Mpi;
}
