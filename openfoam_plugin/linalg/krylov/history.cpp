#include "history.hpp"

#include <algorithm>
#include <cmath>

#include "linalg/kernels/kernels.hpp"

namespace pcgbandit {

History::History(Communicator& comm, Index rows, int depth)
    : comm_(comm), rows_(rows), v_(depth, Buffer<float>(rows)), w_(v_) {}

void History::apply(float* r, float* z) {
    const VectorKernels<float>& k = kernels().float32;
    const int n = size_;
    double m[maxDepth][maxDepth], c[maxDepth] = {};
    inPieces(padded(rows_), [&](Index first, Index count) {
        for (int i = 0; i < n; ++i) c[i] += k.dot(count, &v_[place(i)][first], r + first);
    });
    for (int i = 0; i < n; ++i) {
        for (int j = 0; j < n; ++j) m[i][j] = products_[place(i)][place(j)];
    }
    comm_.sum(c, n);

    // Newest first, so that an older correction that adds nothing is the one left out.
    bool used[maxDepth];
    for (int p = 0; p < n; ++p) {
        used[p] = std::abs(m[p][p]) > 1e-9 * std::abs(products_[place(p)][place(p)]);
        for (int i = p + 1; used[p] && i < n; ++i) {
            const double factor = m[i][p] / m[p][p];
            for (int j = p; j < n; ++j) m[i][j] -= factor * m[p][j];
            c[i] -= factor * c[p];
        }
    }
    for (int p = n; p-- > 0;) {
        for (int j = p + 1; j < n; ++j) c[p] -= m[p][j] * c[j];
        c[p] = used[p] ? c[p] / m[p][p] : 0;
    }
    inPieces(padded(rows_), [&](Index first, Index count) {
        for (int p = 0; p < n; ++p)
            k.combine(count, float(c[p]), &v_[place(p)][first], p > 0, z + first);
    });
}

void History::record(const Residual& residual) {
    const double* solution = residual.system().solution;
    const VectorKernels<float>& k = kernels().float32;
    newest_ = (newest_ + 1) % depth();
    size_ = std::min(size_ + 1, depth());
    const double scale = 1 / residual.initialNorm();
    double dots[2 * maxDepth] = {};
    inPieces(rows_, [&](Index first, Index count) {
        float *v = &v_[newest_][first], *w = &w_[newest_][first];
        k.difference(count, scale / residual.scale(), solution + first,
                     residual.firstGuess() + first, v);
        k.difference(count, scale, residual.initialVector() + first, residual.vector() + first, w);
        for (int i = 0; i < size_; ++i) {
            dots[2 * i] += k.dot(padded(count), v, &w_[place(i)][first]);
            if (i) dots[2 * i + 1] += k.dot(padded(count), &v_[place(i)][first], w);
        }
    });
    dots[1] = dots[0];
    comm_.sum(dots, 2 * size_);
    for (int i = 0; i < size_; ++i) {
        products_[newest_][place(i)] = dots[2 * i];
        products_[place(i)][newest_] = dots[2 * i + 1];
    }
}

}  // namespace pcgbandit
