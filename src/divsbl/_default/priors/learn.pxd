from divsbl._default.priors.chain cimport Chain
from divsbl._default.priors.lanes cimport K


cdef struct Learner:
    double[K] gamma         # the levels that the chain's `counts` belong to; all zero at first
    float on                # the prior chance that a run of nonzeros begins
    float[K * K] landing    # row k: the prior chance of each nonzero level after level k


cdef void start_learner(Learner* learner, Chain* chain, double rate) noexcept nogil
cdef void set_levels(Learner* learner, Chain* chain, double low, double high,
                     double unit) noexcept nogil
cdef void learn_transitions(const Learner* learner, Chain* chain, bint scattered) noexcept nogil
cdef void learn_correlations(const Chain* chain, double step, double* r) noexcept nogil
