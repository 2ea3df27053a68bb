// A first search direction from earlier corrections of the same corrector (after Fischer, 1998).
// Each correction v is kept with the residual w that it removed, so w stands in for A v and no
// product is needed: the residual is fitted by the w's, and the same mix of the v's is returned.
#pragma once

#include "linalg/matrix/residual.hpp"

namespace pcgbandit {

class History : public LinearMap<float> {
public:
    static constexpr int maxDepth = 16;

    History(Communicator& comm, Index rows, int depth);

    void apply(float* r, float* z) override;
    double work() const override { return 0.8 * rows_ * depth(); }
    // After a solve
    void record(const Residual& residual);

    int depth() const { return int(v_.size()); }
    int size() const { return size_; }
    std::size_t bytes() const { return 2 * v_.size() * bytesOf(v_.front()); }

private:
    int place(int age) const { return (newest_ + depth() - age) % depth(); }

    Communicator& comm_;
    Index rows_;
    std::vector<Buffer<float>> v_, w_;
    double products_[maxDepth][maxDepth] = {};  // v_i . w_j
    int size_ = 0, newest_ = 0;
};

}  // namespace pcgbandit
