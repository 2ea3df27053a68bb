// What the linear algebra needs from MPI. The base class is the serial case.
#pragma once

#include <new>

#include "linalg/types.hpp"

namespace pcgbandit {

struct Message {
    int peer;
    void* data;
    std::size_t bytes;
};

class Communicator {
public:
    virtual ~Communicator() = default;
    virtual int rank() const { return 0; }
    virtual int size() const { return 1; }
    virtual void sum(double*, int) {}
    virtual void max(double*, int) {}
    // From rank 0
    virtual void broadcast(void*, std::size_t) {}
    // These two only start a message. Its memory is in use until the next wait, which ends them
    // all. Messages between two ranks keep their order, and both ends know their size.
    virtual void send(const Message&) {}
    virtual void receive(const Message&) {}
    virtual void wait() {}

    bool parallel() const { return size() > 1; }

    double total(double value) {
        sum(&value, 1);
        return value;
    }

    double largest(double value) {
        max(&value, 1);
        return value;
    }

    // Runs a set-up such that a failure on one rank becomes the same Failure on every rank. The
    // set-up must call checkpoint() before each collective, and allocate nothing between the two.
    template <class SetUp>
    void collectiveTry(SetUp&& setUp) {
        Status status{};
        try {
            setUp();
            checkpoint();
            return;
        } catch (const Agreed& agreed) {
            throw Failure{agreed.status};
        } catch (const Failure& failure) {
            status = failure.status;
        } catch (const std::bad_alloc&) {
            status = Status::memory;
        }
        throw Failure{agree(status)};  // meets the other ranks at their next checkpoint
    }

    void checkpoint() {
        const Status status = agree(Status::converged);
        if (status != Status::converged) throw Agreed{status};
    }

private:
    struct Agreed {
        Status status;
    };
    Status agree(Status mine) { return Status(int(largest(int(mine)))); }
};

}  // namespace pcgbandit
