// Adds the time for which it lives to a total. The audit keeps a clock of its own, apart from the
// solvers that it judges.
#pragma once

#include <chrono>
#include <ctime>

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

    // Reading the CPU time is a system call, which a tiny solve would notice.
    Stopwatch(Spent& total, bool withCpu)
        : total_(total), withCpu_(withCpu), cpu_(withCpu ? std::clock() : 0), wall_(now()) {
        running = true;
    }

    ~Stopwatch() {
        running = false;
        total_.wall += now() - wall_;
        if (withCpu_) total_.cpu += double(std::clock() - cpu_) / CLOCKS_PER_SEC;
    }

private:
    Spent& total_;
    bool withCpu_;
    std::clock_t cpu_;
    double wall_;
};

}  // namespace pcgbandit
