// pcgbandit_server.sparse._core: what BanditSolver calls. See sparse/stream.py.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <cfenv>

#include "block_matrix.hpp"
#include "linalg/matrix/statistics.hpp"
#include "linalg/registry.hpp"
#include "sequence.hpp"

namespace nb = nanobind;

namespace pcgbandit {
namespace {

template <class T, int dimensions = 1>
using Contiguous = nb::ndarray<T, nb::ndim<dimensions>, nb::c_contig, nb::device::cpu>;
using Indices = nb::ndarray<nb::ro, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

// Below this many rows, handing the GIL over and waiting for it costs more than other threads gain.
constexpr Index fewRows = 200;

nb::object copied(const double* values, std::size_t size) {
    return nb::cast(nb::ndarray<nb::numpy, const double>(values, {size}), nb::rv_policy::copy);
}

// Calls the methods of a sparse.libraries.Libraries, with the GIL and Python's own arithmetic.
class PythonCaller : public Caller {
public:
    PythonCaller(nb::handle object, const CsrSystem& matrix)
        : object_(object), matrix_(matrix), rows_(matrix.system().rows) {
        std::fegetenv(&arithmetic_);
    }

    void build(int arm) override {
        const Entered entered(arithmetic_);
        const std::vector<double>&weights = matrix_.weights(), &scales = matrix_.scales();
        std::vector<double> ordered(weights.size());
        for (std::size_t i = 0; i < weights.size(); ++i)
            ordered[matrix_.pattern().origin[i]] = weights[i] / (scales.empty() ? 1 : scales[i]);
        require(object_.attr("build")(
            arm, weights.empty() ? nb::none() : copied(ordered.data(), rows_)));
    }
    void apply(int arm, const double* r, double* z) override {
        const Entered entered(arithmetic_);
        const nb::object result = object_.attr("apply")(arm, copied(r, rows_));
        if (result.is_none()) throw Failure{Status::refused};
        const auto values = nb::cast<Contiguous<const double>>(result);
        if (values.size() != rows_) throw Failure{Status::refused};
        std::copy_n(values.data(), rows_, z);
    }
    void drop(int arm) noexcept override {
        const Entered entered(arithmetic_);
        nb::borrow<nb::list>(object_.attr("built"))[arm] = nb::none();
    }
    void watch(const double* x) override {
        const Entered entered(arithmetic_);
        object_.attr("watch")(copied(x, rows_));
    }
    bool inconsistent() override {
        const Entered entered(arithmetic_);
        return nb::cast<bool>(object_.attr("inconsistent")());
    }
    void poll() override {
        const Entered entered(arithmetic_);
        if (PyErr_CheckSignals()) throw nb::python_error();
    }

private:
    struct Entered {
        explicit Entered(const std::fenv_t& python) {
            std::fegetenv(&ours), std::fesetenv(&python);
        }
        ~Entered() { std::fesetenv(&ours); }
        std::fenv_t ours;
        nb::gil_scoped_acquire gil;
    };

    static void require(nb::handle worked) {
        if (!nb::cast<bool>(worked)) throw Failure{Status::refused};
    }

    nb::handle object_;
    const CsrSystem& matrix_;
    std::size_t rows_;
    std::fenv_t arithmetic_;
};

template <class Work>
auto withoutGil(Index rows, Work work) {
    std::optional<nb::gil_scoped_release> released;
    if (rows >= fewRows) released.emplace();
    try {
        return work();
    } catch (const Failure&) {
        throw std::bad_alloc();
    }
}

void addMethod(Sequence& sequence, const nb::dict& config) {
    Method method = methodNamed(nb::cast<std::string>(config["method"]));
    for (const auto [name, value] : config) {
        const std::string key = nb::cast<std::string>(name);
        if (key == "method") continue;
        nb::isinstance<nb::str>(value) ? method.set(key, nb::cast<std::string>(value))
                                       : method.set(key, nb::cast<double>(value));
    }
    sequence.addMethod(method);
}

void setNearNullSpace(Sequence& sequence, int blockSize, Contiguous<const double, 2> vectors) {
    const int count = int(vectors.shape(1));
    if (std::min(blockSize, count) < 1 || std::max(blockSize, count) > largestBlock ||
        vectors.shape(0) % blockSize) {
        throw std::invalid_argument("near-null space");
    }
    sequence.setNearNullSpace(
        {blockSize, count, {vectors.data(), vectors.data() + vectors.size()}});
}

// The arrays must stay as they are until the last solve with them. Returns the Structure and
// whether the pattern is new, or None if an entry is stored twice.
nb::object take(Sequence& sequence, Indices start, Indices column, Contiguous<const double> value) {
    const bool wide = start.dtype() == nb::dtype<Global>();
    if (column.dtype() != start.dtype() || !(wide || start.dtype() == nb::dtype<Index>()) ||
        start.size() < 2 || column.size() != value.size() ||
        std::max(start.size(), value.size()) > std::size_t(std::numeric_limits<Index>::max())) {
        throw std::out_of_range("indices");
    }
    const CsrView view{Index(start.size()) - 1,
                       Index(value.size()),
                       start.data(),
                       column.data(),
                       wide,
                       value.data()};
    try {
        const bool renewed = withoutGil(view.rows, [&] { return sequence.take(view); });
        return nb::make_tuple(int(sequence.matrix().structure()), renewed);
    } catch (const RepeatedEntry&) {
        return nb::none();
    }
}

// Returns the first residual, the target, the last residual, the seconds by the clock, and for each
// arm that played: its number, status, flags, iterations, residual, and seconds of set-up and rest.
// Or else the name of a vector that is refused.
nb::object solve(Sequence& sequence, Contiguous<const double> b, Contiguous<double> x, double rtol,
                 double atol, int maxIterations, std::vector<int> arms, bool trial,
                 double capPerDecade, double setUpCap, std::uint32_t slot, bool watched,
                 nb::handle libraries) {
    const Index rows = sequence.matrix().system().rows;
    if (Index(b.size()) != rows || Index(x.size()) != rows || arms.size() <= std::size_t(trial))
        throw std::invalid_argument("task");
    const Task task{b.data(), x.data(),     rtol,     atol, maxIterations, std::move(arms),
                    trial,    capPerDecade, setUpCap, slot, watched};
    PythonCaller caller(libraries, sequence.matrix());
    const double before = wallSeconds();
    Outcome outcome;
    try {
        outcome = withoutGil(rows, [&] { return sequence.solve(task, caller); });
    } catch (const std::domain_error& refused) {
        return nb::str(refused.what());
    }
    const double seconds = wallSeconds() - before;
    nb::list attempts;
    for (const auto& [arm, r, rest] : outcome.attempts) {
        attempts.append(nb::make_tuple(arm, int(r.status), r.flags, r.iterations, r.norm,
                                       r.setUpSeconds, rest));
    }
    return nb::make_tuple(outcome.initial, outcome.target, outcome.residual, seconds, attempts);
}

// The fields of tuning.statistics.Statistics, where the bandwidth is that of a good order
nb::object statistics(const Sequence& sequence) {
    Communicator serial;
    const Statistics s = describe(serial, sequence.matrix().system());
    return nb::make_tuple(s.rows, s.nonzeros, s.minRows, sequence.matrix().pattern().width,
                          s.dominance, s.contrast, s.anisotropy);
}

}  // namespace
}  // namespace pcgbandit

NB_MODULE(_core, module) {
    using namespace pcgbandit;
    nb::set_leak_warnings(false);  // A solver that lives until the exit is no leak.
    nb::class_<Sequence>(module, "Sequence")
        .def(nb::init<>())
        .def("add_method", addMethod)
        .def("add_library", &Sequence::addLibrary)
        .def("add_block_multigrid", &Sequence::addBlockMultigrid)
        .def("set_near_null_space", setNearNullSpace)
        .def("take", take, nb::arg().noconvert(), nb::arg().noconvert(), nb::arg().noconvert())
        .def("solve", solve)
        .def("statistics", statistics);
}
