"""Tell the threads that a library keeps for its own chores from those that run a user's code.

A thread is known by the module that defines its class, or its target if it is a plain `Thread`.
Its name proves nothing, and nor does its package: `ipykernel.subshell` and
`IPython.lib.backgroundjobs` run a user's code. Whatever is not known here is taken for a user's.
The debugger's threads need no entry, since pydevd hides them from `threading.enumerate`.
"""

import sys
import threading

SERVICES = {
    "ipykernel.control",
    "ipykernel.heartbeat",
    "ipykernel.iostream",
    "ipykernel.parentpoller",
    "ipykernel.shellchannel",
    "IPython.core.history",
    "tqdm._monitor",
    "loky.backend.queues",
}


def is_service(thread: threading.Thread) -> bool:
    """Whether this thread runs none of a user's code, and so sets no limit on BLAS."""
    target = getattr(thread, "_target", None)
    origin = target if type(thread) is threading.Thread else type(thread)
    module = str(getattr(origin, "__module__", "")).removeprefix("joblib.externals.")
    if module == "loky.process_executor":
        # While it has work, the manager draws further tasks from the user's generator.
        return not getattr(thread, "pending_work_items", True)
    return module in SERVICES or _runs_script_magics(target)


def _runs_script_magics(target: object) -> bool:
    """Whether this runs the event loop that IPython keeps after a cell such as ``%%bash``."""
    get_ipython = getattr(sys.modules.get("IPython"), "get_ipython", None)
    if not (get_ipython and (shell := get_ipython())):
        return False
    loop = getattr(shell.magics_manager.registry.get("ScriptMagics"), "event_loop", None)
    return loop is not None and target == loop.run_forever


def has_subshell() -> bool:
    """Whether a Jupyter kernel has a second shell, which runs cells in a thread of its own.

    Once the debugger has started, `threading.enumerate` omits these threads too.
    """
    threads = list(threading._active.values())  # type: ignore[attr-defined]
    caller = threading.current_thread()
    return any(type(t).__module__ == "ipykernel.subshell" and t is not caller for t in threads)
