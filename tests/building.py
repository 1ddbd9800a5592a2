"""Compile callers of the C API against the installed package."""

import importlib.util
import shlex
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

import divsbl

HERE = Path(__file__).parent / "embed"


def flags(*names):
    return [flag for name in names for flag in shlex.split(sysconfig.get_config_var(name) or "")]


def includes(folder=None):
    return [f"-I{folder or divsbl.get_include()}", f"-I{sysconfig.get_path('include')}"]


def build_extension(folder):
    source = folder / "caller.c"
    target = folder / f"caller{sysconfig.get_config_var('EXT_SUFFIX')}"
    cython = [sys.executable, "-m", "cython", "-3", "-I", divsbl.get_include()]
    subprocess.run([*cython, HERE / "caller.pyx", "-o", source], check=True)
    link = ["cc", *flags("LDSHARED")[1:], *flags("CCSHARED")]
    subprocess.run([*link, *includes(), source, "-o", target], check=True)
    spec = importlib.util.spec_from_file_location("caller", target)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def build_program(folder, header_folder=None):
    target = folder / "program"
    folders = [sysconfig.get_config_var(name) for name in ("LIBDIR", "LIBPL")]
    library = f"python{sysconfig.get_config_var('LDVERSION')}"
    if not any(any(Path(name).glob(f"lib{library}.*")) for name in folders):
        pytest.skip("this Python has no libpython to embed")
    link = [flag for name in folders for flag in (f"-L{name}", f"-Wl,-rpath,{name}")]
    link += [f"-l{library}", "-pthread"]
    link += flags("LIBS", "SYSLIBS", "LINKFORSHARED")
    compiler = ["cc", "-Wall", "-Werror", *includes(header_folder)]
    subprocess.run([*compiler, HERE / "program.c", "-o", target, *link], check=True)
    return target
