#include "sparsify.hpp"

#include <algorithm>
#include <cmath>

#include "linalg/kernels/registers.hpp"

namespace pcgbandit {
namespace {

// Faint is judged against a row's tenth largest coupling, so the weak direction of a stretched mesh
// survives.
constexpr int rank = 10;
constexpr double faintShare = 0.4;

// Each lane takes a row, and its entries fall through a ranked list without a branch.
std::vector<double> faintSizes(const Csr& a) {
    constexpr int lanes = 4;
    using Sizes = Register<float, lanes>::type;
    using Places = Register<Index, lanes>::type;
    std::vector<double> faint(a.extent(), 0);
    for (Index i = 0; i < a.rows(); i += lanes) {
        Places next, end;
        for (int lane = 0; lane < lanes; ++lane) {
            next[lane] = a.start[std::min(i + lane, a.rows())];
            end[lane] = a.start[std::min(i + lane + 1, a.rows())];
        }
        const Index longest = -lowest(next - end);
        if (longest <= rank + 1) continue;
        Sizes largest[rank + 1] = {};  // the diagonal comes first
        for (Index k = 0; k < longest; ++k, next += 1) {
            const Places live = next < end;
            Sizes size = live ? magnitude(gather<Sizes>(a.value.data(), next & live)) : 0;
            for (Sizes& known : largest) {
                const Sizes smaller = size < known ? size : known;
                known = size > known ? size : known;
                size = smaller;
            }
        }
        for (int lane = 0; lane < lanes; ++lane) faint[i + lane] = faintShare * largest[rank][lane];
    }
    return faint;
}

}  // namespace

void sparsify(Csr& a) {
    const std::vector<double> faint = faintSizes(a);
    Index count = 0;
    for (Index i = 0, k = 0; i < a.rows(); ++i) {
        Index diagonal = -1;
        double lumped = 0;
        for (const Index end = a.start[i + 1]; k < end; ++k) {
            const Index j = a.column[count] = a.column[k];
            const double value = a.value[count] = a.value[k];
            const bool keep = (j == i) | (std::abs(value) >= std::min(faint[i], faint[j]));
            diagonal = j == i ? count : diagonal;
            lumped += !keep * value;
            count += keep;
        }
        if (diagonal >= 0) a.value[diagonal] += lumped;
        a.start[i + 1] = count;
    }
}

}  // namespace pcgbandit
