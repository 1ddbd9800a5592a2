"""All that the default solver knows of Phi before it sees y. Each part is found when first asked
for, and is then kept for every later y.
"""

from divsbl._default.survey.aliases cimport Aliases
from divsbl._default.survey.closeness cimport Closeness
from divsbl._default.survey.scales cimport Scales
from divsbl._default.survey.span cimport Span
from divsbl._default.survey.spectrum cimport Spectrum


cdef struct Survey:
    double* distinct     # as `Problem.distinct`
    Scales scales        # what the columns' norms say of the size of x
    Closeness closeness
    Aliases aliases      # the columns that are exactly parallel
    Span span            # the rank, and the rows that hold nothing new
    Spectrum spectrum
