#include "topology.hpp"

namespace pcgbandit {

Topology::Topology(Communicator& communicator, const System& system)
    : comm(communicator),
      partition(comm, system.rows),
      mostGhosts(system.interfaces->fixedCount()) {
    double most[] = {double(!system.interfaces->rows(true).empty()), double(system.rows)};
    comm.checkpoint();
    comm.max(most, 2);
    foreign = most[0] > 0;
    mostRows = Index(most[1]);
}

const Couplings& Topology::couplings(const System& system, bool withForeign) {
    if (!fixed_) {
        comm.checkpoint();
        Couplings fixed = system.interfaces->fixed(partition);
        comm.checkpoint();
        fixed_ = std::move(fixed);
    }
    system.interfaces->fixedValues(fixed_->value.data());
    if (!withForeign || !foreign) return *fixed_;
    comm.checkpoint();
    all_ = system.interfaces->foreign(partition);
    all_.row.insert(all_.row.end(), fixed_->row.begin(), fixed_->row.end());
    all_.column.insert(all_.column.end(), fixed_->column.begin(), fixed_->column.end());
    all_.value.insert(all_.value.end(), fixed_->value.begin(), fixed_->value.end());
    return all_;
}

}  // namespace pcgbandit
