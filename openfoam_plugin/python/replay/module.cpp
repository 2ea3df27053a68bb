// The client's schedule, pace and backlog, for the simulated plugin of tests and benchmarks.
#include <nanobind/nanobind.h>

#include <cstring>

#include "client/backlog.hpp"
#include "client/pace.hpp"
#include "client/schedule.hpp"

namespace nb = nanobind;
using namespace pcgbandit;

namespace {

SolveRecord unpacked(const nb::bytes& bytes) {
    SolveRecord record;
    if (bytes.size() != sizeof record) throw std::invalid_argument("not one record");
    std::memcpy(&record, bytes.c_str(), sizeof record);
    return record;
}

}  // namespace

NB_MODULE(_schedule, module) {
    nb::set_leak_warnings(false);
    nb::class_<Schedule>(module, "Schedule")
        .def(nb::init<>())
        .def_ro("leader", &Schedule::leader)
        .def("lead", &Schedule::lead)
        .def("continues", &Schedule::continues)
        .def("add",
             [](Schedule& schedule, std::uint32_t ticket, std::uint16_t arm, long steps,
                double probability, double base, double perDecade) {
                 schedule.blocks.push_back({ticket, arm, steps, probability, {base, perDecade}});
             })
        .def("next",
             [](Schedule& schedule) {
                 const Schedule::Block b = schedule.next();
                 return nb::make_tuple(b.ticket, b.arm, b.probability, b.caps.base,
                                       b.caps.perDecade);
             })
        .def("abandon", &Schedule::abandon)
        .def("queued", &Schedule::queued);
    nb::class_<Pace>(module, "Pace")
        .def(nb::init<>())
        .def("reported", &Pace::reported)
        .def("follow", &Pace::follow)
        .def("add", [](Pace& pace, const nb::bytes& record,
                       bool endsTrial) { pace.add(unpacked(record), endsTrial); })
        .def("end_step", &Pace::endStep);
    nb::class_<Backlog>(module, "Backlog")
        .def(nb::init<>())
        .def("add",
             [](Backlog& backlog, const nb::bytes& record) { backlog.add(unpacked(record)); })
        .def("take", [](Backlog& backlog) {
            wire::Items items;
            backlog.moveTo(items);
            const wire::Packed packed = wire::Packed::map(items);
            return nb::bytes(packed.bytes().data(), packed.bytes().size());
        });
}
