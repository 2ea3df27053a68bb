// Ranks as threads, so that the distributed algorithms run under the sanitizers without MPI.
#pragma once

#include <algorithm>
#include <condition_variable>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <thread>
#include <utility>

#include "linalg/parallel/communicator.hpp"

namespace testing {
using namespace pcgbandit;

class ThreadCommunicator : public Communicator {
public:
    struct Mailbox {
        std::mutex mutex;
        std::condition_variable arrived;
        std::map<int, std::deque<std::vector<char>>> from;
    };
    using Post = std::vector<Mailbox>;

    ThreadCommunicator(Post& post, int rank) : post_(post), rank_(rank) {}

    int rank() const override { return rank_; }
    int size() const override { return int(post_.size()); }
    void sum(double* x, int n) override { reduce(x, n, std::plus<>()); }
    void max(double* x, int n) override {
        reduce(x, n, [](double a, double b) { return std::max(a, b); });
    }

    // Nothing moves before the wait, so code that uses a message's memory too early goes wrong.
    void send(const Message& m) override {
        const Inside inside;
        sends_.push_back(m);
    }
    void receive(const Message& m) override {
        const Inside inside;
        receives_.push_back(m);
    }
    void wait() override {
        exchanges += !sends_.empty() || !receives_.empty();
        for (const Message& m : sends_) put(m), sentBytes += long(m.bytes);
        for (const Message& m : receives_) take(m);
        sends_.clear(), receives_.clear();
    }

    long reductions = 0, exchanges = 0, sentBytes = 0;
    long longestReduction = 0;
    // True while this thread is inside the stand-in for MPI
    static inline thread_local bool communicating = false;

private:
    struct Inside {
        const bool before = std::exchange(communicating, true);
        ~Inside() { communicating = before; }
    };

    void put(const Message& m) {
        const Inside inside;
        const char* data = static_cast<const char*>(m.data);
        Mailbox& box = post_.at(m.peer);
        const std::lock_guard lock(box.mutex);
        box.from[rank_].emplace_back(data, data + m.bytes);
        box.arrived.notify_one();
    }

    void take(const Message& m) {
        const Inside inside;
        Mailbox& box = post_[rank_];
        std::unique_lock lock(box.mutex);
        auto& queue = box.from[m.peer];
        box.arrived.wait(lock, [&] { return !queue.empty(); });
        if (queue.front().size() != m.bytes) std::abort();  // the ranks are out of step
        if (m.bytes) std::memcpy(m.data, queue.front().data(), m.bytes);
        queue.pop_front();
    }

    template <class Operation>
    void reduce(double* x, int n, Operation operation) {
        const Inside inside;
        ++reductions;
        longestReduction = std::max<long>(longestReduction, n);
        const std::size_t bytes = n * sizeof(double);
        if (rank_ > 0) return put({0, x, bytes}), take({0, x, bytes});
        std::vector<double> other(n);
        for (int peer = 1; peer < size(); ++peer) {
            take({peer, other.data(), bytes});
            std::transform(x, x + n, other.begin(), x, operation);
        }
        for (int peer = 1; peer < size(); ++peer) put({peer, x, bytes});
    }

    Post& post_;
    int rank_;
    std::vector<Message> sends_, receives_;
};

inline void onRanks(int size, const std::function<void(ThreadCommunicator&)>& work) {
    ThreadCommunicator::Post post(size);
    std::vector<std::thread> threads;
    for (int rank = 0; rank < size; ++rank) {
        threads.emplace_back([&, rank] {
            ThreadCommunicator comm(post, rank);
            work(comm);
        });
    }
    for (std::thread& thread : threads) thread.join();
}

}  // namespace testing
