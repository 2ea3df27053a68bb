// Adds the time for which it lives to a total. The audit keeps a clock of its own, apart from the
// solvers that it judges.
#pragma once

#include <chrono>

#include "linalg/meter.hpp"

namespace pcgbandit {

struct Spent {
    double wall = 0, cpu = 0;
};

class Stopwatch {
public:
    // Whether a solver is being timed. The solvers inside it count as part of it.
    static inline bool running = false;

    static double now() {
        using namespace std::chrono;
        return duration<double>(steady_clock::now().time_since_epoch()).count();
    }

    // A system call, which a tiny solve would notice. It reads the thread's clock, since under
    // `ulimit -t` that of the process lags by up to a tick.
    static double cpuNow() { return cpuSeconds(); }

    Stopwatch(Spent& total, bool withCpu)
        : total_(total), withCpu_(withCpu), cpu_(withCpu ? cpuNow() : 0), wall_(now()) {
        running = true;
    }

    ~Stopwatch() {
        running = false;
        total_.wall += now() - wall_;
        if (withCpu_) total_.cpu += cpuNow() - cpu_;
    }

private:
    Spent& total_;
    bool withCpu_;
    double cpu_, wall_;
};

}  // namespace pcgbandit
