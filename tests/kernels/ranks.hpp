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
    struct Post {
        std::mutex mutex;
        std::condition_variable arrived;
        std::map<std::pair<int, int>, std::deque<std::vector<char>>> boxes;
    };

    ThreadCommunicator(Post& post, int rank, int size) : post_(post), rank_(rank), size_(size) {}

    int rank() const override { return rank_; }
    int size() const override { return size_; }
    void sum(double* x, int n) override { reduce(x, n, std::plus<>()); }
    void sum(float* x, int n) override { reduce(x, n, std::plus<>()); }
    void max(double* x, int n) override {
        reduce(x, n, [](double a, double b) { return std::max(a, b); });
    }

    void allToAll(const Index* out, Index* in) override {
        for (int peer = 0; peer < size_; ++peer) send({peer, const_cast<Index*>(out + peer), 4});
        for (int peer = 0; peer < size_; ++peer) receive({peer, in + peer, 4});
    }

    void exchange(const std::vector<Message>& sends,
                  const std::vector<Message>& receives) override {
        ++exchanges;
        for (const Message& m : sends) send(m);
        for (const Message& m : receives) receive(m);
    }

    long reductions = 0, exchanges = 0;
    // True while this thread is inside the stand-in for MPI
    static inline thread_local bool communicating = false;

private:
    struct Inside {
        const bool before = std::exchange(communicating, true);
        ~Inside() { communicating = before; }
    };

    void send(const Message& m) {
        const Inside inside;
        const char* data = static_cast<const char*>(m.data);
        const std::lock_guard lock(post_.mutex);
        post_.boxes[{rank_, m.peer}].emplace_back(data, data + m.bytes);
        post_.arrived.notify_all();
    }

    void receive(const Message& m) {
        const Inside inside;
        std::unique_lock lock(post_.mutex);
        auto& box = post_.boxes[{m.peer, rank_}];
        post_.arrived.wait(lock, [&] { return !box.empty(); });
        if (box.front().size() != m.bytes) std::abort();  // the ranks are out of step
        if (m.bytes) std::memcpy(m.data, box.front().data(), m.bytes);
        box.pop_front();
    }

    template <class T, class Operation>
    void reduce(T* x, int n, Operation operation) {
        const Inside inside;
        ++reductions;
        const std::size_t bytes = n * sizeof(T);
        if (rank_ > 0) {
            send({0, x, bytes});
            return receive({0, x, bytes});
        }
        std::vector<T> other(n);
        for (int peer = 1; peer < size_; ++peer) {
            receive({peer, other.data(), bytes});
            std::transform(x, x + n, other.begin(), x, operation);
        }
        for (int peer = 1; peer < size_; ++peer) send({peer, x, bytes});
    }

    Post& post_;
    int rank_, size_;
};

inline void onRanks(int size, const std::function<void(ThreadCommunicator&)>& work) {
    ThreadCommunicator::Post post;
    std::vector<std::thread> threads;
    for (int rank = 0; rank < size; ++rank) {
        threads.emplace_back([&, rank] {
            ThreadCommunicator comm(post, rank, size);
            work(comm);
        });
    }
    for (std::thread& thread : threads) thread.join();
}

}  // namespace testing
