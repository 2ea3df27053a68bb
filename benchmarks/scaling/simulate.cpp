// simulate FOLDER [KEY VALUE]...: the job under SimGrid's SMPI, which times the messages. Each
// stretch of computation takes what time_ranks measured. Every rank prints a line for each solve.
#include <mpi.h>
#include <simgrid/actor.h>

#include <cstdio>

#include "job.hpp"

using namespace scaling;

namespace {

class SimulatedCommunicator : public PacedCommunicator {
public:
    explicit SimulatedCommunicator(const std::vector<Numbers>& seconds) {
        MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
        MPI_Comm_size(MPI_COMM_WORLD, &size_);
        seconds_ = seconds.at(rank_);
    }
    int rank() const override { return rank_; }
    int size() const override { return size_; }

    void beginSolve() override {
        pause();
        MPI_Barrier(MPI_COMM_WORLD);
        began_ = MPI_Wtime();
        computing_ = reductions_ = messages_ = bytes_ = 0;
    }
    void endSolve(const ArmResult& result) override {
        pause();
        std::printf("solve %d %d %.9f %.9f %ld %ld %ld\n", solves_++, result.iterations,
                    MPI_Wtime() - began_, computing_, reductions_, messages_, bytes_);
    }
    bool usedEveryStretch() const { return stretch_ == seconds_.size(); }

private:
    void pause() override {
        computing_ += seconds_.at(stretch_);
        sg_actor_sleep_for(seconds_[stretch_++]);
    }
    // The ranks share one thread, and would use up its budget for a set-up together.
    void resume() override { const ArrayBudget lifted(unlimited); }
    void reduce(double* x, int n, bool largest) override {
        ++reductions_;
        MPI_Allreduce(MPI_IN_PLACE, x, n, MPI_DOUBLE, largest ? MPI_MAX : MPI_SUM, MPI_COMM_WORLD);
    }
    void post(const Message& m, bool outgoing) override {
        MPI_Request* request = &requests_.emplace_back();
        if (outgoing) {
            ++messages_, bytes_ += long(m.bytes);
            MPI_Isend(m.data, int(m.bytes), MPI_BYTE, m.peer, 0, MPI_COMM_WORLD, request);
        } else {
            MPI_Irecv(m.data, int(m.bytes), MPI_BYTE, m.peer, 0, MPI_COMM_WORLD, request);
        }
    }
    void complete() override {
        MPI_Waitall(int(requests_.size()), requests_.data(), MPI_STATUSES_IGNORE);
        requests_.clear();
    }

    int rank_, size_, solves_ = 0;
    Numbers seconds_;
    std::size_t stretch_ = 0;
    std::vector<MPI_Request> requests_;
    double began_ = 0, computing_ = 0;
    long reductions_ = 0, messages_ = 0, bytes_ = 0;
};

}  // namespace

int main(int count, char** words) {
    MPI_Init(&count, &words);
    // The ranks share this process, and so these two.
    static const Job job(count, words);
    static const std::vector<Numbers> seconds = [] {
        std::ifstream file(job.folder + "/seconds", std::ios::binary);
        std::vector<Numbers> all;
        while (file.peek() != EOF) all.push_back(readNumbers(file));
        return all;
    }();
    SimulatedCommunicator comm(seconds);
    job.run(comm);
    if (!comm.usedEveryStretch()) throw std::runtime_error("the ranks were timed on another path");
    MPI_Finalize();
    return 0;
}
