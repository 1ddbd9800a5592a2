"""The table of methods. To add one, subclass `Method` in a module here and list it below."""

from divsbl._default.method import Ep
from divsbl.methods.base import Method
from divsbl.methods.bayes.method import Bsbl, BurstPcSbl, PcSbl, Sbl
from divsbl.methods.em.method import Em, EmAuthors
from divsbl.methods.greedy.method import BlockOmp, Omp, StructOmp
from divsbl.methods.penalised.method import Bp, Bpdn, GroupBpdn, GroupLasso, Lasso, Lp, Scad

METHODS: dict[str, type[Method]] = {
    "ep": Ep,
    "em": Em,
    "em-authors": EmAuthors,
    "sbl": Sbl,
    "bsbl": Bsbl,
    "pc-sbl": PcSbl,
    "burst-pc-sbl": BurstPcSbl,
    "omp": Omp,
    "block-omp": BlockOmp,
    "struct-omp": StructOmp,
    "bp": Bp,
    "bpdn": Bpdn,
    "group-bpdn": GroupBpdn,
    "lasso": Lasso,
    "group-lasso": GroupLasso,
    "lp": Lp,
    "scad": Scad,
}

__all__ = ["METHODS", "Method"]
