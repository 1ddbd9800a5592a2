from divsbl._default.inference cimport Inference, Problem
from divsbl._default.sampler.chain cimport Chain, State
from divsbl._default.sampler.tally cimport Tally
from divsbl._default.sampler.tracks cimport Tracks
from divsbl._default.survey.spectrum cimport Spectrum
from divsbl._kernels.design cimport Dictionary


cdef enum Origin:  # where a chain starts
    EMPTY        # from x = 0, with no background
    GREEDY       # the same, but it goes on however many effects it finds
    BACKGROUND   # from the background alone
    BEST         # from the effects of the best fit so far

cdef enum Stage:
    GROWING
    WARMING
    ANNEALING
    SAMPLING

cdef struct Sampler:
    Spectrum* spectrum
    const Dictionary* given
    Dictionary d       # the same, but without groups that cannot be effects,
    Problem problem    # and the problem on that
    Chain chain
    Tally tally
    Tracks tracks
    Origin origin
    Stage stage
    int sweeps         # in this stage
    int idle           # of those, the last few that gained nothing
    int crowded        # and those in which the effects were
    int moves          # births or deaths that each sweep proposes, over two
    bint is_final      # its effects are all there is to x
    State cold         # the best that annealing has to beat
    double highest     # log p(y, effects) of the warm-up
    double evidence    # summed over the sweeps in the tally


cdef bint keeps_groups(const Problem* problem) noexcept nogil
cdef Inference sampler_inference(Sampler* state, Spectrum* spectrum) noexcept nogil
