#include "sparsify.hpp"

#include <algorithm>
#include <cmath>

#include "linalg/kernels/registers.hpp"

namespace pcgbandit {
namespace {

// A coupling is faint below this share of the tenth largest in its row and in its column.
constexpr int rank = 10;
constexpr double faintShare = 0.4;
// It is dropped only if two couplings that stay, each this many times as large, join the same rows.
// Along thin cells the faint ones are all that there is, and dropping them would cut the mesh
// apart.
constexpr float bypass = 8;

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
    const Index n = a.rows();
    // The couplings within this rank that are not faint
    struct Link {
        Index column;
        float size;
    };
    Array<Link> links(a.entries() + 1);
    std::vector<Index> start(n + 1, 0);
    for (Index i = 0, count = 0; i < n; start[++i] = count) {
        for (Index k = a.start[i]; k < a.start[i + 1]; ++k) {
            const Index j = a.column[k];
            links[count] = {j, float(-a.value[k])};
            count += (j < n) & (-a.value[k] >= std::min(faint[i], faint[j]));
        }
    }

    std::vector<float> near(n, 0);  // the sizes of this row's links, by column
    Index count = 0;
    for (Index i = 0, k = 0; i < n; ++i) {
        for (Index m = start[i]; m < start[i + 1]; ++m) near[links[m].column] = links[m].size;
        const auto bypassed = [&](Index j, float size) {
            for (Index m = start[j]; m < start[j + 1]; ++m) {
                if (std::min(near[links[m].column], links[m].size) > bypass * size) return true;
            }
            return false;
        };
        Index diagonal = -1;
        double lumped = 0;
        for (const Index end = a.start[i + 1]; k < end; ++k) {
            const Index j = a.column[count] = a.column[k];
            const double value = a.value[count] = a.value[k], size = std::abs(value);
            const bool keep =
                j == i || size >= std::min(faint[i], faint[j]) || !bypassed(j, float(size));
            diagonal = j == i ? count : diagonal;
            lumped += !keep * value;
            count += keep;
        }
        if (diagonal >= 0) a.value[diagonal] += lumped;
        a.start[i + 1] = count;
        for (Index m = start[i]; m < start[i + 1]; ++m) near[links[m].column] = 0;
    }
}

}  // namespace pcgbandit
