// Names that all of the linear algebra shares.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <vector>

namespace pcgbandit {

using Index = std::int32_t;   // of a row or entry on this rank
using Global = std::int64_t;  // of a row over all ranks

// An entry of a prolongator, in a byte: the transfers would otherwise move more data than a sweep.
using QuantisedWeight = std::uint8_t;
constexpr int unitWeight = 255;

// A coupling as the smoothers hold it: the upper half of a float. It is within 0.4 % of the true
// value, which no preconditioner notices.
using BFloat16 = std::uint16_t;

// How an arm's part of a solve ended. The numbers are stored: see docs/formats.md.
enum class Status : std::uint8_t { converged, empty, capped, stalled, breakdown, memory, refused };

// Thrown by a set-up that cannot go on. Communicator::collectiveTry shares it between the ranks.
struct Failure {
    Status status;
};

constexpr double unlimited = std::numeric_limits<double>::infinity();

// A row whose magnitudes sum to less is empty. Its reciprocal must fit single precision.
constexpr float emptyRowNorm = 1e-30f;

constexpr Index widestVector = 16;

// Vectors hold this rank's rows, zeros up to a whole register, and then the ghost values.
constexpr Index padded(Index rows) {
    return (rows + widestVector - 1) / widestVector * widestVector;
}

template <class... Vectors>
std::size_t bytesOf(const Vectors&... v) {
    return (... + (v.size() * sizeof(*v.data())));
}

// A dense array comes from the heap, where the host's temporaries have left pages to use again. A
// sparse one starts as zeros, and takes memory only where it is written.
enum class Storage { dense, sparse };

void* allocateArray(std::size_t bytes, Storage);
void freeArray(void* array, std::size_t bytes, Storage);

// While it lives, this thread's Arrays may grow by at most `bytes`. Beyond that they throw
// std::bad_alloc.
class ArrayBudget {
public:
    explicit ArrayBudget(double bytes);
    ~ArrayBudget();
    ArrayBudget(const ArrayBudget&) = delete;
};

// Aligns to a cache line. Growing an array leaves the new elements unwritten.
template <class T, Storage storage>
struct ArrayAllocator {
    using value_type = T;
    template <class U>
    struct rebind {
        using other = ArrayAllocator<U, storage>;
    };
    ArrayAllocator() = default;
    template <class U>
    ArrayAllocator(const ArrayAllocator<U, storage>&) {}

    T* allocate(std::size_t n) { return static_cast<T*>(allocateArray(n * sizeof(T), storage)); }
    void deallocate(T* array, std::size_t n) { freeArray(array, n * sizeof(T), storage); }
    void construct(T*) {}
    void construct(T* place, const T& value) { *place = value; }
    bool operator==(const ArrayAllocator&) const { return true; }
    bool operator!=(const ArrayAllocator&) const { return false; }
};

template <class T>
using Array = std::vector<T, ArrayAllocator<T, Storage::dense>>;
// For what only the rows beside an interface use
using Zeros = std::vector<double, ArrayAllocator<double, Storage::sparse>>;

// Calls work(first, count) on pieces short enough to stay in the cache from one kernel to the next.
template <class Work>
void inPieces(Index rows, Work work) {
    constexpr Index piece = 128 * widestVector;
    for (Index first = 0; first < rows; first += piece)
        work(first, rows - first < piece ? rows - first : piece);
}

// A zeroed, aligned array with zero margins, so a kernel may load a register that overhangs it.
template <class T>
class Buffer {
public:
    Buffer() = default;
    explicit Buffer(std::size_t size) : values_(size + 5 * widestVector, T(0)) {}

    T* data() { return values_.data() + widestVector; }
    const T* data() const { return values_.data() + widestVector; }
    T& operator[](std::size_t i) { return data()[i]; }
    const T& operator[](std::size_t i) const { return data()[i]; }
    std::size_t size() const { return values_.size(); }

private:
    Array<T> values_;
};

class Residual;

// An operator or a preconditioner. It may write the ghost part of its input, and allocates nothing.
template <class T>
class LinearMap {
public:
    virtual ~LinearMap() = default;
    // The inputs that follow derive from this residual, scaled to a mean magnitude of 1, until
    // its norm has come down to the goal.
    virtual void restart(const Residual&, double /*goal*/) {}
    virtual void apply(T* in, T* out) = 0;
    // Nominal nanoseconds for one application on this rank: a count of operations, not a time.
    virtual double work() const = 0;
};

}  // namespace pcgbandit
