#include "block_matrix.hpp"

#include <cmath>
#include <cstring>

namespace pcgbandit {
namespace {

// A pivot below this share of its diagonal entry is rounding.
constexpr double usedUp = 1e-12;

template <int n>
using Fixed = std::integral_constant<int, n>;

// Calls use(height, width), with constants for the shapes of scalars and of elasticity.
template <class Use>
void withShape(int height, int width, Use use) {
    const auto is = [&](auto h, auto w) { return height == h && width == w && (use(h, w), true); };
    constexpr Fixed<1> one;
    constexpr Fixed<2> two;
    constexpr Fixed<3> three;
    constexpr Fixed<6> six;
    if (!(is(one, one) || is(two, two) || is(two, three) || is(three, two) || is(three, three) ||
          is(three, six) || is(six, three) || is(six, six))) {
        use(height, width);
    }
}

// A column of a block. The lanes beyond its height hold what follows it, and are never used.
struct Column {
    using Floats = float __attribute__((vector_size(16)));
    Floats low{}, high{};

    float operator[](int i) const { return i < 4 ? low[i] : high[i - 4]; }
};

template <class Height, class Width>
inline Column product(Height height, Width width, const float* block, const float* x) {
    Column sum;
    for (int j = 0; j < width; ++j) {
        Column::Floats part;
        std::memcpy(&part, block + j * height, sizeof part);
        sum.low = j ? sum.low + part * x[j] : part * x[j];
        if (height <= 4) continue;
        std::memcpy(&part, block + j * height + 4, sizeof part);
        sum.high = j ? sum.high + part * x[j] : part * x[j];
    }
    return sum;
}

// Of the blocks from `first` to `end`
template <class Height, class Width>
inline Column product(Height height, Width width, const BlockMatrix<float>& a, Index first,
                      Index end, const float* x) {
    Column sum;
    for (Index k = first; k < end; ++k) {
        const Column term = product(height, width, &a.value[std::size_t(k) * height * width],
                                    x + a.column[k] * width);
        sum.low += term.low;
        if (height > 4) sum.high += term.high;
    }
    return sum;
}

}  // namespace

// Gustavson's method
Blocks multiply(const Blocks& a, const Blocks& b) {
    Blocks c{a.height, b.width, b.columns};
    c.value.reserve(a.value.size() + b.value.size());
    RowBuilder row(c);
    withShape(a.height, a.width, [&](auto height, auto inner) {
        for (Index i = 0; i < a.rows(); ++i) {
            const auto forEachPair = [&](auto use) {
                for (Index k = a.start[i]; k < a.start[i + 1]; ++k) {
                    for (Index m = b.start[a.column[k]]; m < b.start[a.column[k] + 1]; ++m)
                        use(k, m);
                }
            };
            forEachPair([&](Index, Index m) { row.expect(b.column[m]); });
            row.open();
            forEachPair([&](Index k, Index m) {
                const double* __restrict left = a.block(k), * __restrict right = b.block(m);
                double* __restrict to = row[b.column[m]];
                for (int j = 0; j < b.width; ++j, to += height, right += inner) {
                    double sum[largestBlock];
                    for (int r = 0; r < height; ++r) sum[r] = to[r];
                    for (int l = 0; l < inner; ++l) {
                        for (int r = 0; r < height; ++r) sum[r] += left[l * height + r] * right[l];
                    }
                    for (int r = 0; r < height; ++r) to[r] = sum[r];
                }
            });
        }
    });
    return c;
}

Blocks transpose(const Blocks& a) {
    Blocks t{a.width, a.height, a.rows(), std::vector<Index>(a.columns + 2), a.column, a.value};
    for (const Index j : a.column) ++t.start[j + 2];
    std::partial_sum(t.start.begin(), t.start.end(), t.start.begin());
    for (Index i = 0; i < a.rows(); ++i) {
        for (Index k = a.start[i]; k < a.start[i + 1]; ++k) {
            const Index to = t.start[a.column[k] + 1]++;
            t.column[to] = i;
            for (int j = 0; j < a.width; ++j) {
                for (int r = 0; r < a.height; ++r)
                    t.block(to)[r * a.width + j] = a.block(k)[j * a.height + r];
            }
        }
    }
    t.start.pop_back();
    return t;
}

// Gauss-Jordan elimination
void invert(int n, double* a) {
    std::vector<double> sizes(n);
    for (int p = 0; p < n; ++p) sizes[p] = std::abs(a[p * n + p]);
    for (int p = 0; p < n; ++p) {
        double* line = a + p * n;
        const double pivot = std::exchange(line[p], 1);
        const double reciprocal = std::abs(pivot) > usedUp * sizes[p] ? 1 / pivot : 0;
        for (int j = 0; j < n; ++j) line[j] *= reciprocal;
        for (int i = 0; i < n; ++i) {
            if (i == p) continue;
            const double factor = std::exchange(a[i * n + p], 0);
            for (int j = 0; j < n; ++j) a[i * n + j] -= factor * line[j];
        }
    }
}

BlockMatrix<float> narrowed(const Blocks& a) {
    BlockMatrix<float> b{a.height, a.width, a.columns, a.start, a.column};
    b.value.resize(a.value.size() + largestBlock);
    std::copy(a.value.begin(), a.value.end(), b.value.begin());
    return b;
}

void multiplyAdd(const BlockMatrix<float>& a, const float* x, float* y) {
    withShape(a.height, a.width, [&](auto height, auto width) {
        for (Index i = 0; i < a.rows(); ++i) {
            const Column sum = product(height, width, a, a.start[i], a.start[i + 1], x);
            for (int r = 0; r < height; ++r) y[i * height + r] += sum[r];
        }
    });
}

BlockSmoother::BlockSmoother(const Blocks& a) : a_(narrowed(a)) {
    for (Index i = 0; i < a.rows(); ++i) {
        const Index* all = a.column.data();
        diagonal_.push_back(Index(std::find(all + a.start[i], all + a.start[i + 1], i) - all));
        double block[largestBlock * largestBlock];
        std::copy_n(a.block(diagonal_[i]), a.size(), block);
        invert(a.height, block);
        inverse_.insert(inverse_.end(), block, block + a.size());
    }
    inverse_.resize(inverse_.size() + largestBlock);
}

template <class Size>
inline void BlockSmoother::relax(Size n, Index i, Index end, const float* b, float* x) const {
    const Column sum = product(n, n, a_, a_.start[i], end, x);
    float rest[largestBlock];
    for (int r = 0; r < n; ++r) rest[r] = b[i * n + r] - sum[r];
    const Column change = product(n, n, &inverse_[std::size_t(i) * n * n], rest);
    for (int r = 0; r < n; ++r) x[i * n + r] += change[r];
}

void BlockSmoother::forward(const float* b, float* x, float* r) const {
    withShape(a_.height, a_.width, [&](auto n, auto) {
        std::fill_n(x, a_.rows() * n, 0.f);
        for (Index i = 0; i < a_.rows(); ++i) relax(n, i, diagonal_[i], b, x);
        // The sweep has left only the upper triangle's share. The last rows are still in the cache.
        for (Index i = a_.rows(); i-- > 0;) {
            const Column sum = product(n, n, a_, diagonal_[i] + 1, a_.start[i + 1], x);
            for (int k = 0; k < n; ++k) r[i * n + k] = -sum[k];
        }
    });
}

void BlockSmoother::backward(const float* b, float* x) const {
    withShape(a_.height, a_.width, [&](auto n, auto) {
        for (Index i = a_.rows(); i-- > 0;) relax(n, i, a_.start[i + 1], b, x);
    });
}

}  // namespace pcgbandit
