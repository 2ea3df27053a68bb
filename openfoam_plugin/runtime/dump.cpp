#include "dump.hpp"

namespace pcgbandit {
namespace {

template <class T>
wire::Packed array(const T* data, std::size_t size) {
    return wire::Packed::binary(data, size * sizeof(T));
}

// A jump acts on the solution alone, so it is the difference between that and a copy.
std::vector<double> sourceWithJumps(const System& s) {
    std::vector<double> copy(s.solution, s.solution + s.rows), with(s.rows, 0), without(s.rows, 0);
    s.interfaces->add(s.solution, with.data(), false);
    s.interfaces->add(copy.data(), without.data(), false);
    for (Index i = 0; i < s.rows; ++i) copy[i] = s.source[i] - (with[i] - without[i]);
    return copy;
}

}  // namespace

void dumpSystem(Session& session, Stream& stream, int component) {
    MeshContext& mesh = *stream.equation.workspace->mesh();
    const System& s = mesh.residual.system();
    Communicator& comm = session.comm;
    const StreamInfo& info = stream.controls.info;
    const long number = stream.equation.dumped++;
    const std::vector<double> source = sourceWithJumps(s);
    comm.collectiveTry([&] {
        const Couplings& c = mesh.topology.couplings(s, true);
        const wire::Packed system = wire::Packed::map({
            {"format", 1},
            {"region", info.region},
            {"field", info.field},
            {"component", component},
            {"number", number},
            {"time", session.time},
            {"rank", comm.rank()},
            {"ranks", comm.size()},
            {"offset", long(mesh.topology.partition.first())},
            {"tolerance", info.tolerance},
            {"relTol", info.relTol},
            {"diagonal", array(s.diagonal, s.rows)},
            {"source", array(source.data(), s.rows)},
            {"guess", array(s.solution, s.rows)},
            {"owner", array(s.owner, s.faces)},
            {"neighbour", array(s.neighbour, s.faces)},
            {"upper", array(s.upper, s.faces)},
            {"lower", array(s.lower, s.lower == s.upper ? 0 : s.faces)},
            {"couplingRow", array(c.row.data(), c.row.size())},
            {"couplingColumn", array(c.column.data(), c.column.size())},
            {"couplingValue", array(c.value.data(), c.value.size())},
        });
        const std::string path = storeFolder(session.caseFolder) + "/systems/" + info.region + "." +
                                 info.field + "." + std::to_string(number) + "." +
                                 std::to_string(comm.rank()) + ".msgpack";
        if (!writeWhole(path, system.bytes())) {
            session.warnOnce(
                "Cannot write the dumped systems. Free some space or allow writing in the case.");
        }
    });
}

}  // namespace pcgbandit
