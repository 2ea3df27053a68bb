// time_ranks RANKS FOLDER [KEY VALUE]...: how long each rank computes between its messages.
//
// A simulator runs all ranks in turn on one core, where each finds the cache cold. So they first
// run here as threads and keep what they receive. Each then runs again alone, fed from that record.
#include <malloc.h>

#include "job.hpp"
#include "tests/kernels/ranks.hpp"

using namespace scaling;

namespace {

// Each stretch counts with its shortest time.
constexpr int repeats = 3;

class Recorder : public PacedCommunicator {
public:
    Recorder(Communicator& real, std::vector<char>& record) : real_(real), record_(record) {}
    int rank() const override { return real_.rank(); }
    int size() const override { return real_.size(); }

private:
    void reduce(double* x, int n, bool largest) override {
        largest ? real_.max(x, n) : real_.sum(x, n);
        keep({0, x, n * sizeof *x});
    }
    void post(const Message& m, bool outgoing) override {
        outgoing ? real_.send(m) : (real_.receive(m), expected_.push_back(m));
    }
    void complete() override {
        real_.wait();
        for (const Message& m : std::exchange(expected_, {})) keep(m);
    }
    void keep(const Message& m) {
        const char* data = static_cast<const char*>(m.data);
        record_.insert(record_.end(), data, data + m.bytes);
    }

    Communicator& real_;
    std::vector<char>& record_;
    std::vector<Message> expected_;
};

class Replayer : public PacedCommunicator {
public:
    Replayer(int rank, int size, const char* record, Numbers& seconds)
        : rank_(rank), size_(size), record_(record), seconds_(seconds) {}
    int rank() const override { return rank_; }
    int size() const override { return size_; }

private:
    void pause() override {
        // The wall clock is the finer one, and the thread's leaves out other processes.
        const double passed = wallSeconds() - resumed_;
        const double taken = std::min(passed, cpuSeconds() - cpuResumed_);
        if (stretch_ == seconds_.size()) seconds_.push_back(taken);
        seconds_[stretch_] = std::min(seconds_[stretch_], taken);
        ++stretch_;
    }
    void resume() override { cpuResumed_ = cpuSeconds(), resumed_ = wallSeconds(); }
    void reduce(double* x, int n, bool) override { fill({0, x, n * sizeof *x}); }
    void post(const Message& m, bool outgoing) override {
        if (!outgoing) expected_.push_back(m);
    }
    void complete() override {
        for (const Message& m : expected_) fill(m);
        expected_.clear();
    }
    void fill(const Message& m) { std::memcpy(m.data, record_, m.bytes), record_ += m.bytes; }

    int rank_, size_;
    const char* record_;
    Numbers& seconds_;
    std::vector<Message> expected_;
    std::size_t stretch_ = 0;
    double cpuResumed_ = cpuSeconds(), resumed_ = wallSeconds();
};

}  // namespace

int main(int count, char** words) {
    const int ranks = std::stoi(words[1]);
    const Job job(count - 1, words + 1);
    std::vector<std::vector<char>> records(ranks);
    testing::onRanks(ranks, [&](Communicator& comm) {
        Recorder recorder(comm, records[comm.rank()]);
        job.run(recorder);
    });

    mallopt(M_MMAP_THRESHOLD, 32 << 20),
        mallopt(M_TRIM_THRESHOLD, 256 << 20);  // as the plugin does
    std::vector<Numbers> seconds(ranks);
    for (int repeat = 0; repeat < repeats; ++repeat) {
        for (int rank = 0; rank < ranks; ++rank) {
            Replayer replayer(rank, ranks, records[rank].data(), seconds[rank]);
            job.run(replayer);
        }
    }
    std::ofstream file(job.folder + "/seconds", std::ios::binary);
    for (const Numbers& each : seconds) writeNumbers(file, each);
}
