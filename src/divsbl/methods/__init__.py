"""The table of methods. To add one, subclass `Method` in a module here and list it below."""

from collections import UserDict
from pkgutil import resolve_name
from typing import Any

from divsbl.methods.base import Method


class _Table(UserDict[str, Any]):
    """Imports a method at its first use, so that nobody waits for the others' kernels."""

    def __getitem__(self, name: str) -> type[Method]:
        if isinstance(self.data[name], str):
            self.data[name] = resolve_name(f"divsbl.{self.data[name]}")
        kind: type[Method] = self.data[name]
        return kind


METHODS = _Table(
    {
        "ep": "_default.method:Ep",
        "em": "methods.em.method:Em",
        "em-authors": "methods.em.method:EmAuthors",
        "sbl": "methods.bayes.method:Sbl",
        "bsbl": "methods.bayes.method:Bsbl",
        "pc-sbl": "methods.bayes.method:PcSbl",
        "burst-pc-sbl": "methods.bayes.method:BurstPcSbl",
        "omp": "methods.greedy.method:Omp",
        "block-omp": "methods.greedy.method:BlockOmp",
        "struct-omp": "methods.greedy.method:StructOmp",
        "bp": "methods.penalised.method:Bp",
        "bpdn": "methods.penalised.method:Bpdn",
        "group-bpdn": "methods.penalised.method:GroupBpdn",
        "lasso": "methods.penalised.method:Lasso",
        "group-lasso": "methods.penalised.method:GroupLasso",
        "lp": "methods.penalised.method:Lp",
        "scad": "methods.penalised.method:Scad",
    }
)

__all__ = ["METHODS", "Method"]
