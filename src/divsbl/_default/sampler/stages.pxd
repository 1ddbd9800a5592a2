from divsbl._default.sampler.chain cimport Chain, State
from divsbl._default.sampler.tally cimport Tally
from divsbl._default.inference cimport Inference


cdef enum Stage:
    GROWING
    WARMING
    ANNEALING
    SAMPLING

cdef struct Sampler:
    Chain chain
    Tally tally
    const Sampler* first  # the sampler that ran before EP, or NULL if this is one
    Stage stage
    int sweeps         # in this stage
    int idle           # of those, the last few that gained nothing
    int crowded        # and those in which the effects were
    State cold         # the best that annealing has to beat
    double highest     # log p(y, effects) of the warm-up
    double evidence    # summed over the sweeps in the tally
    double to_beat     # the evidence of the best model before this one


cdef Inference sampler_inference(Sampler* state, const Sampler* first) noexcept nogil
