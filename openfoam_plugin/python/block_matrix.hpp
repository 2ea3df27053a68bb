// Sparse matrices of small dense blocks, each stored by columns.
#pragma once

#include <algorithm>
#include <numeric>
#include <utility>

#include "linalg/types.hpp"

namespace pcgbandit {

constexpr int largestBlock = 8;

template <class T>
struct BlockMatrix {
    int height = 1, width = 1;  // of a block
    Index columns = 0;
    std::vector<Index> start{0}, column{};
    std::vector<T> value{};

    Index rows() const { return Index(start.size()) - 1; }
    int size() const { return height * width; }
    T* block(Index k) { return value.data() + std::size_t(k) * size(); }
    const T* block(Index k) const { return value.data() + std::size_t(k) * size(); }
    std::size_t bytes() const { return bytesOf(start, column, value); }
};

using Blocks = BlockMatrix<double>;

// Fills a matrix row by row, in sorted blocks that start at zero.
class RowBuilder {
public:
    explicit RowBuilder(Blocks& matrix) : matrix_(matrix), place_(matrix.columns, -1) {}

    void expect(Index column) {
        if (std::exchange(place_[column], matrix_.start.back()) < matrix_.start.back())
            matrix_.column.push_back(column);
    }
    // After `expect` for each column of the row
    void open() {
        std::sort(matrix_.column.begin() + matrix_.start.back(), matrix_.column.end());
        const Index end = Index(matrix_.column.size());
        for (Index k = matrix_.start.back(); k < end; ++k) place_[matrix_.column[k]] = k;
        matrix_.start.push_back(end);
        matrix_.value.resize(std::size_t(end) * matrix_.size());
    }
    double* operator[](Index column) { return matrix_.block(place_[column]); }

private:
    Blocks& matrix_;
    std::vector<Index> place_;
};

Blocks multiply(const Blocks& a, const Blocks& b);
Blocks transpose(const Blocks& a);

// Inverts in place, without pivoting. A row whose pivot has been used up gets zeros.
void invert(int n, double* a);

// The same matrix in single precision, with room for a register that overhangs it
BlockMatrix<float> narrowed(const Blocks& a);

// y += A x
void multiplyAdd(const BlockMatrix<float>& a, const float* x, float* y);

// A square matrix with its diagonal blocks inverted, for block Gauss-Seidel
class BlockSmoother {
public:
    explicit BlockSmoother(const Blocks& a);

    // A sweep from x = 0, and then the residual r
    void forward(const float* b, float* x, float* r) const;
    void backward(const float* b, float* x) const;

    const BlockMatrix<float>& matrix() const { return a_; }
    std::size_t bytes() const { return a_.bytes() + bytesOf(diagonal_, inverse_); }

private:
    // Row i, by its blocks up to `end`
    template <class Size>
    void relax(Size n, Index i, Index end, const float* b, float* x) const;

    BlockMatrix<float> a_;
    std::vector<Index> diagonal_;
    std::vector<float> inverse_;
};

}  // namespace pcgbandit
