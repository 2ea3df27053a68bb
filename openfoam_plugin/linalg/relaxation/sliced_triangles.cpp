// Many solves take one or two sweeps, so the way into the slices is a single pass that also takes
// the true residual.
#include <algorithm>
#include <numeric>

#include "linalg/matrix/sliced_matrix.hpp"
#include "triangles.hpp"

namespace pcgbandit {
namespace {

// Padding is copied and swept like any entry. Beyond this many stored values for each entry of the
// matrix, the plain faces are quicker.
constexpr double mostFill = 1.8;
// A far coupling inside a slice sees the old value. More than this share of them costs sweeps.
constexpr double mostLagging = 0.05;

struct Triangle {
    Triangle(const System& system, bool upper);
    TriangleView view(bool atEnds) const {
        return {pattern->view(far.data(), atEnds), near.data()};
    }
    TriangleSource source(const System& s, const double* values) const {
        static constexpr double noFace = 0;
        return {s.faces ? values : &noFace, faces.data(), lanes.data()};
    }
    std::size_t bytes() const { return pattern->bytes() + bytesOf(far, near, faces, lanes); }

    std::unique_ptr<SlicedPattern> pattern;
    Loan<float> far{0}, near;
    Array<Index> faces;
    Array<std::uint16_t> lanes;
};

Triangle::Triangle(const System& s, bool upper) : near(padded(s.rows)) {
    const Index *row = upper ? s.owner : s.neighbour, *column = upper ? s.neighbour : s.owner;
    Array<Index> nearFace(padded(s.rows), -1);
    IndexCsr a;  // of the far faces' numbers
    a.start.assign(s.rows + 2, 0);
    for (Index f = 0; f < s.faces; ++f) {
        const bool isNear = s.neighbour[f] == s.owner[f] + 1 && nearFace[row[f]] < 0;
        nearFace[row[f]] = isNear ? f : nearFace[row[f]];
        a.start[row[f] + 2] += !isNear;
    }
    std::partial_sum(a.start.begin(), a.start.end(), a.start.begin());
    a.makeRoom(a.entries());
    for (Index f = 0; f < s.faces; ++f) {
        if (nearFace[row[f]] == f) continue;
        const Index k = a.start[row[f] + 1]++;
        a.column[k] = column[f];
        a.value[k] = f;
    }
    a.start.pop_back();
    a.sortRows();

    Array<Index> origins;
    pattern = std::make_unique<SlicedPattern>(a, sizeof(float), origins);
    far = Loan<float>(origins.size());
    const Index width = kernels().lanes;
    faces.resize(padded(s.rows) + origins.size());
    lanes.resize(faces.size() / width);
    Index slot = 0, last = 0;  // padding rereads a face that is in the cache
    const auto addSlot = [&](auto faceOf) {
        unsigned live = 0;
        for (Index lane = 0; lane < width; ++lane) {
            const Index face = faceOf(lane);
            live |= unsigned(face >= 0) << lane;
            faces[std::size_t(slot) * width + lane] = last = face >= 0 ? face : last;
        }
        lanes[slot++] = std::uint16_t(live);
    };
    const SlicedView<float> slices = pattern->view<float>(nullptr, false);
    const Index* origin = origins.data();
    for (Index slice = 0; slice < slices.slices; ++slice) {
        addSlot([&](Index lane) { return nearFace[slice * width + lane]; });
        for (Index k = 0; k < slices.slice[slice].slots; ++k, origin += width)
            addSlot([&](Index lane) { return origin[lane] < 0 ? -1 : a.value[origin[lane]]; });
    }
}

class SlicedTriangles : public Triangles {
public:
    explicit SlicedTriangles(const System& s)
        : n_(padded(s.rows)),
          lower_(s, false),
          upper_(s, true),
          coupledRows_(s.interfaces->rows(false)),
          coupledSlices_(n_ / kernels().lanes),
          coupledProduct_(n_),
          coupledSum_(n_) {
        for (const Index i : coupledRows_) coupledSlices_[i / kernels().lanes] = 1;
    }

    void hold(bool held) override {
        holdAll(held, lower_.far, lower_.near, upper_.far, upper_.near);
    }

    ResidualSums intake(const System& s, const double* x, double mean, double* r, double*,
                        float* reciprocal) override {
        for (const Index i : coupledRows_) coupledProduct_[i] = coupledSum_[i] = 0;
        s.interfaces->add(s.solution, coupledProduct_.data(), false);
        s.interfaces->addRowSums(coupledSum_.data(), false);
        return k_.intake({s.rows,
                          s.diagonal,
                          s.source,
                          x,
                          mean,
                          {lower_.view(false), upper_.view(false)},
                          {lower_.source(s, s.lower), upper_.source(s, s.upper)},
                          coupledSlices_.data(),
                          coupledProduct_.data(),
                          coupledSum_.data()},
                         r, reciprocal);
    }

    double sweepPair(float omega, const float* c, const float* weight, float* other,
                     float* x) override {
        k_.forward(lower_.view(false), omega, c, other, x);
        return k_.backward(upper_.view(true), omega, c, weight, other, x);
    }

    CorrectionSums measure(const float* c, const float* weight, const float*,
                           const float* x) override {
        // Inside a slice a far coupling sees the old x, so `other` is not quite a product.
        const TriangleView both[] = {lower_.view(false), upper_.view(false)};
        return k_.measure(n_, both, nullptr, c, weight, x);
    }

    void product(const float* weight, const float* x, float* y) override {
        k_.product(lower_.view(false), upper_.view(false), weight, x, y);
    }

    double work() const override {
        return lower_.pattern->work() + upper_.pattern->work() + 0.2 * n_;
    }
    std::size_t bytes() const override { return lower_.bytes() + upper_.bytes(); }

private:
    const SweepKernels& k_ = kernels().sweeps;
    Index n_;
    Triangle lower_, upper_;
    std::vector<Index> coupledRows_;
    std::vector<std::uint8_t> coupledSlices_;
    Zeros coupledProduct_, coupledSum_;
};

}  // namespace

std::unique_ptr<Triangles> slicedTriangles(const System& system) {
    return std::make_unique<SlicedTriangles>(system);
}

bool slicesSuit(const System& s) {
    const Index n = padded(s.rows), lanes = kernels().lanes;
    std::vector<std::uint16_t> far(2 * std::size_t(n));  // in each row of the two triangles
    Index lagging = 0;
    for (Index f = 0; f < s.faces; ++f) {
        const bool isFar = s.neighbour[f] != s.owner[f] + 1;
        lagging += isFar & ((s.neighbour[f] ^ s.owner[f]) < lanes);
        far[s.owner[f]] += isFar, far[std::size_t(n) + s.neighbour[f]] += isFar;
    }
    double slots = 0;
    for (auto slice = far.begin(); slice != far.end(); slice += lanes)
        slots += 1 + *std::max_element(slice, slice + lanes);
    return slots * lanes <= mostFill * 2 * s.faces && lagging <= mostLagging * s.faces;
}

}  // namespace pcgbandit
