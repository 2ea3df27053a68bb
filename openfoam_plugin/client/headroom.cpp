#include "headroom.hpp"

#include <fcntl.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <climits>
#include <mutex>
#include <system_error>
#include <thread>

#include "wire.hpp"

namespace pcgbandit {
namespace {

// We hold about ten. The rest are for the files that the host has yet to open.
constexpr int spareDescriptors = 64;
// The stacks, and the copies of a message of the largest size
constexpr std::size_t spareBytes = 4 * wire::maxMessage;
// By default a thread's stack is as large as `ulimit -s`, which clusters set to gigabytes.
constexpr std::size_t stackBytes = 1 << 20;
// ZeroMQ's two, and one more: a thread that has been joined counts for a moment longer.
constexpr int spareThreads = 3;

rlim_t limitOn(int resource) {
    rlimit limit{};
    getrlimit(resource, &limit);
    return limit.rlim_cur;
}

bool haveDescriptors() {
    int unused = 0, descriptor = int(std::min<rlim_t>(limitOn(RLIMIT_NOFILE), INT_MAX));
    while (descriptor > 0 && unused < spareDescriptors) unused += fcntl(--descriptor, F_GETFD) < 0;
    return unused == spareDescriptors;
}

bool haveMemory() {
    void* room =
        mmap(nullptr, spareBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return room != MAP_FAILED && munmap(room, spareBytes) == 0;
}

bool haveThreads() {
    std::mutex gate;
    std::thread threads[spareThreads];
    bool started = true;
    try {
        const std::lock_guard closed(gate);
        for (std::thread& thread : threads)
            thread = std::thread([&] { const std::lock_guard passing(gate); });
    } catch (const std::system_error&) {
        started = false;
    }
    for (std::thread& thread : threads) {
        if (thread.joinable()) thread.join();
    }
    return started;
}

}  // namespace

Headroom::Headroom() {
    if (!haveDescriptors()) throw Invalid("too few more files can be opened; raise 'ulimit -n'");
    if (!haveMemory()) throw Invalid("too little memory is left; raise 'ulimit -v' or 'ulimit -d'");
#ifdef M_ARENA_MAX
    // glibc would reserve 64 MB of address space for each thread's own heap.
    if (limitOn(RLIMIT_AS) != RLIM_INFINITY) mallopt(M_ARENA_MAX, 1);
#endif
    // ZeroMQ has no option for its stacks' size, and takes the process's default.
    pthread_getattr_default_np(&former_);
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, stackBytes);
    pthread_setattr_default_np(&small);
    pthread_attr_destroy(&small);
    if (haveThreads()) return;
    restore();
    throw Invalid("no more threads can be started; raise 'ulimit -u'");
}

void Headroom::restore() {
    pthread_setattr_default_np(&former_);
    pthread_attr_destroy(&former_);
}

}  // namespace pcgbandit
