// Which rank owns which rows, and the exchange of ghost values between neighbours.
#pragma once

#include "communicator.hpp"

namespace pcgbandit {

class Partition {
public:
    Partition() = default;
    Partition(Communicator& comm, Index rows);  // collective

    Index rows() const { return Index(offsets_[rank_ + 1] - offsets_[rank_]); }
    Global first() const { return offsets_[rank_]; }
    Global total() const { return offsets_.back(); }
    bool owns(Global row) const { return row >= first() && row < offsets_[rank_ + 1]; }
    int owner(Global row) const;

private:
    int rank_ = 0;
    std::vector<Global> offsets_{0, 0};
};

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
    void fill(float* x) { fill(x, buffer_.data()); }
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
        if (to.empty() && from.empty()) return;
        describe(sends_, to, const_cast<T*>(out));
        describe(receives_, from, in);
        comm_->exchange(sends_, receives_);
    }

private:
    template <class T>
    void fill(T* x, T* buffer) {
        for (std::size_t i = 0; i < exported_.size(); ++i) buffer[i] = x[exported_[i]];
        transfer(exports_, buffer, imports_, x + firstGhost_);
    }

    template <class T>
    static void describe(std::vector<Message>& messages, const std::vector<Link>& links, T* data) {
        messages.clear();
        for (const Link& link : links) {
            if (link.count)
                messages.push_back({link.peer, data + link.first, link.count * sizeof(T)});
        }
    }

    // A copy keeps the room too, so that an exchange never allocates.
    struct Messages : std::vector<Message> {
        Messages() = default;
        Messages(const Messages& other) : vector() { reserve(other.capacity()); }
        Messages& operator=(const Messages& other) {
            reserve(other.capacity());
            return *this;
        }
    };

    Communicator* comm_ = nullptr;
    Index firstGhost_ = 0, ghosts_ = 0;
    std::vector<Link> exports_, imports_;
    std::vector<Index> exported_;
    std::vector<float> buffer_;
    Messages sends_, receives_;
};

}  // namespace pcgbandit
