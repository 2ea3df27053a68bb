// The exchange of ghost values between neighbours.
#pragma once

#include "partition.hpp"

namespace pcgbandit {

class Halo {
public:
    // A run of items that go to, or come from, one rank.
    struct Link {
        int peer;
        Index first, count;
    };

    Halo() = default;
    // Collective. `ghosts` is sorted.
    Halo(Communicator& comm, const Partition& partition, const std::vector<Global>& ghosts);

    // Copies the owners' values into the ghost part of x.
    void fill(float* x) { startFill(x), wait(); }
    // The same in two halves. Between them the rank may read its own part of x, and not
    // communicate.
    void startFill(float* x) { startFill(x, buffer_.data()); }
    void wait() {
        if (!exports_.empty() || !imports_.empty()) comm_->wait();
    }
    // The transpose of fill: adds the ghost part of x to the owners' values.
    void collect(float* x);
    // As fill, during a set-up.
    void fill(std::vector<double>& x);

    // The length of a vector with its ghosts.
    Index extent() const { return firstGhost_ + ghosts_; }
    // Local rows that others hold as ghosts, in the order of exports().
    const std::vector<Index>& exported() const { return exported_; }
    const std::vector<Link>& exports() const { return exports_; }
    const std::vector<Link>& imports() const { return imports_; }

    // Sends the runs `to` of `out`, and receives the runs `from` into `in`.
    template <class T>
    void transfer(const std::vector<Link>& to, const T* out, const std::vector<Link>& from, T* in) {
        start(to, out, from, in), wait();
    }

private:
    template <class T>
    void startFill(T* x, T* buffer) {
        for (std::size_t i = 0; i < exported_.size(); ++i) buffer[i] = x[exported_[i]];
        start(exports_, buffer, imports_, x + firstGhost_);
    }

    template <class T>
    void start(const std::vector<Link>& to, const T* out, const std::vector<Link>& from, T* in) {
        for (const Link& l : from) {
            if (l.count) comm_->receive({l.peer, in + l.first, l.count * sizeof(T)});
        }
        for (const Link& l : to) {
            if (l.count) comm_->send({l.peer, const_cast<T*>(out) + l.first, l.count * sizeof(T)});
        }
    }

    Communicator* comm_ = nullptr;
    Index firstGhost_ = 0, ghosts_ = 0;
    std::vector<Link> exports_, imports_;
    std::vector<Index> exported_;
    std::vector<float> buffer_;
};

}  // namespace pcgbandit
