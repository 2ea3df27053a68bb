// ZeroMQ aborts the process when it cannot get a thread, a descriptor or memory. So it starts only
// where the process's limits leave room, and it takes as little of that room as it can.
#pragma once

#include <pthread.h>

namespace pcgbandit {

// While one exists, ZeroMQ may start its threads.
class Headroom {
public:
    // Throws Invalid, which names the limit in the way.
    Headroom();
    ~Headroom() { restore(); }
    Headroom(const Headroom&) = delete;

private:
    void restore();

    pthread_attr_t former_;
};

}  // namespace pcgbandit
