#include "heap.hpp"

#include <sys/resource.h>

#include <cstdlib>
#include <cstring>
#include <new>
#include <thread>
#include <utility>

#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace pcgbandit {
namespace {

// A new-handler is a plain function, so its state has to be static.
std::new_handler hostsHandler;
std::function<bool()>* giveBack;
std::thread::id solverThread;
bool throws = false, givesBack = true;

void onFailedAllocation() {
    const bool ours = std::this_thread::get_id() == solverThread;
    if (ours && givesBack && giveBack && (*giveBack)()) return;
    if ((ours && throws) || !hostsHandler) throw std::bad_alloc();
    hostsHandler();
}

}  // namespace

void keepHeap() {
#ifdef __GLIBC__
    for (const char* chosen :
         {"MALLOC_TRIM_THRESHOLD_", "MALLOC_MMAP_THRESHOLD_", "MALLOC_TOP_PAD_"}) {
        if (std::getenv(chosen)) return;
    }
    const char* tunables = std::getenv("GLIBC_TUNABLES");
    if (tunables && std::strstr(tunables, "glibc.malloc.")) return;
    // A kept heap fragments, and its holes count against these limits.
    for (const auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
        rlimit limit{};
        if (getrlimit(resource, &limit) || limit.rlim_cur != RLIM_INFINITY) return;
    }
    // The first is where glibc's own rule would end, which setting the second turns off.
    if (mallopt(M_MMAP_THRESHOLD, 32 << 20)) mallopt(M_TRIM_THRESHOLD, 256 << 20);
#endif
}

GiveBackOnDemand::GiveBackOnDemand(std::function<bool()> function) {
    delete std::exchange(giveBack, new std::function<bool()>(std::move(function)));
    solverThread = std::this_thread::get_id();
    const std::new_handler former = std::set_new_handler(onFailedAllocation);
    if (former != onFailedAllocation) hostsHandler = former;
}

GiveBackOnDemand::~GiveBackOnDemand() {
    delete std::exchange(giveBack, nullptr);
    if (std::get_new_handler() == onFailedAllocation) std::set_new_handler(hostsHandler);
}

AllocationsThrow::AllocationsThrow(bool mayGiveBack)
    : threw_(std::exchange(throws, true)), gaveBack_(std::exchange(givesBack, mayGiveBack)) {}

AllocationsThrow::~AllocationsThrow() { throws = threw_, givesBack = gaveBack_; }

}  // namespace pcgbandit
