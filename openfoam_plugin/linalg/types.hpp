// Names that all of the linear algebra shares.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace pcgbandit {

using Index = std::int32_t;   // of a row or entry on this rank
using Global = std::int64_t;  // of a row over all ranks

// How an arm's part of a solve ended. The numbers are stored: see docs/formats.md.
enum class Status : std::uint8_t { converged, empty, capped, stalled, breakdown, memory, refused };

// Thrown by a set-up that cannot go on. Communicator::together shares it between the ranks.
struct Failure {
    Status status;
};

constexpr Index widestVector = 16;

// Vectors hold this rank's rows, zeros up to a whole register, and then the ghost values.
constexpr Index padded(Index rows) {
    return (rows + widestVector - 1) / widestVector * widestVector;
}

template <class... Vectors>
std::size_t bytesOf(const Vectors&... v) {
    return (... + (v.capacity() * sizeof(*v.data())));
}

// A zeroed, aligned array with zero margins, so a kernel may load a register that overhangs it.
template <class T>
class Buffer {
public:
    Buffer() = default;
    explicit Buffer(std::size_t size) : blocks_(size / widestVector + 5) {}

    T* data() { return reinterpret_cast<T*>(blocks_.data() + 1); }
    const T* data() const { return reinterpret_cast<const T*>(blocks_.data() + 1); }
    T& operator[](std::size_t i) { return data()[i]; }
    const T& operator[](std::size_t i) const { return data()[i]; }
    bool empty() const { return blocks_.empty(); }
    std::size_t capacity() const { return blocks_.size() * widestVector; }

private:
    struct alignas(64) Block {
        T values[widestVector];
    };
    std::vector<Block> blocks_;
};

// An operator or a preconditioner. It may write the ghost part of its input, and allocates nothing.
template <class T>
class LinearMap {
public:
    virtual ~LinearMap() = default;
    virtual void apply(T* in, T* out) = 0;
    // Nominal nanoseconds for one application on this rank: a count of operations, not a time.
    virtual double work() const = 0;
};

}  // namespace pcgbandit
