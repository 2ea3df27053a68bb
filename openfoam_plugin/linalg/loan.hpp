// Arrays that only a solve needs. A large mesh returns them to the heap between its solves, where
// they take turns with each other, with a set-up's scratch and with the host's temporaries.
#pragma once

#include <algorithm>

#include "types.hpp"

namespace pcgbandit {

// With margins like a Buffer's. A solve writes its first `written` elements before it reads them,
// and the others start as zeros.
template <class T>
class Loan {
public:
    Loan(std::size_t size, std::size_t written)
        : size_(size + 5 * widestVector), written_(written) {}
    explicit Loan(std::size_t size) : Loan(size, size) {}

    // Takes the memory, or gives it back.
    void hold(bool held) {
        if (!held) return Array<T>().swap(values_);
        if (!values_.empty()) return;
        values_.resize(size_);
        std::fill_n(values_.data(), widestVector, T(0));
        std::fill(data() + written_, values_.data() + size_, T(0));
    }

    T* data() { return values_.data() + widestVector; }
    const T* data() const { return values_.data() + widestVector; }
    T& operator[](std::size_t i) { return data()[i]; }
    const T& operator[](std::size_t i) const { return data()[i]; }
    std::size_t size() const { return size_; }

private:
    std::size_t size_, written_;
    Array<T> values_;
};

template <class... Loans>
void holdAll(bool held, Loans&... loans) {
    (loans.hold(held), ...);
}

}  // namespace pcgbandit
