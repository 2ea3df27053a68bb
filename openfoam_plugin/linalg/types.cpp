#include "types.hpp"

#include <sys/mman.h>

#include <new>

namespace pcgbandit {
namespace {

constexpr std::size_t hugePage = 2 << 20;
// glibc maps a larger block anyway, and then with small pages.
constexpr std::size_t largestOnHeap = 32 << 20;
constexpr std::size_t cacheLine = 64;

thread_local double budget = unlimited;

// Linux aligns a mapping to a huge page only if its length is a multiple of one.
std::size_t mappedSize(std::size_t bytes, Storage storage) {
    return storage == Storage::sparse ? bytes : (bytes + hugePage - 1) / hugePage * hugePage;
}

// An aligned `new` cannot use a hole of its own size again, so the heap would keep growing. The
// block's address is kept just before the array.
void* alignedBlock(std::size_t bytes) {
    char* block = static_cast<char*>(::operator new(bytes + cacheLine));
    void* array = block + cacheLine - reinterpret_cast<std::uintptr_t>(block) % cacheLine;
    static_cast<void**>(array)[-1] = block;
    return array;
}

bool onHeap(std::size_t bytes, Storage storage) {
    return storage == Storage::dense && bytes < largestOnHeap;
}

}  // namespace

ArrayBudget::ArrayBudget(double bytes) { budget = bytes; }
ArrayBudget::~ArrayBudget() { budget = unlimited; }

void* allocateArray(std::size_t bytes, Storage storage) {
    if (double(bytes) > budget) throw std::bad_alloc();
    budget -= double(bytes);
    if (onHeap(bytes, storage)) return alignedBlock(bytes);
    void* array = mmap(nullptr, mappedSize(bytes, storage), PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (array == MAP_FAILED) throw std::bad_alloc();
    if (storage == Storage::sparse) {
        madvise(array, bytes, MADV_NOHUGEPAGE);
    } else {
        madvise(array, bytes / hugePage * hugePage, MADV_HUGEPAGE);
    }
    return array;
}

void freeArray(void* array, std::size_t bytes, Storage storage) {
    budget += double(bytes);
    if (onHeap(bytes, storage)) return ::operator delete(static_cast<void**>(array)[-1]);
    munmap(array, mappedSize(bytes, storage));
}

}  // namespace pcgbandit
