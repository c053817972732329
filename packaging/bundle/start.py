"""The first code that runs in both of the bundle's programs."""

import importlib
import os
import sys


def hide_bundle_from_children() -> None:
    """PyInstaller points the system's loader at the bundle, and children would inherit that.

    It is undone here, once, so that it also holds for programs that Qt starts.
    """
    for name in [name for name in os.environ if name.startswith("_PYI_")]:
        del os.environ[name]
    if sys.platform == "win32":
        import ctypes

        ctypes.windll.kernel32.SetDllDirectoryW(None)
        os.add_dll_directory(sys._MEIPASS)
    elif (users := os.environ.pop("LD_LIBRARY_PATH_ORIG", None)) is not None:
        os.environ["LD_LIBRARY_PATH"] = users  # Our own loader has read it, and never does again.
    else:
        os.environ.pop("LD_LIBRARY_PATH", None)


def start() -> None:
    hide_bundle_from_children()
    from unhang.app import main
    from unhang.core.systems.program import MODULE_FLAG, PROBE_FLAG

    if sys.argv[1:] == [PROBE_FLAG]:
        from unhang.core.probes import probe_worker

        probe_worker.main()
    elif sys.argv[1:2] == [MODULE_FLAG]:
        sys.exit(importlib.import_module(sys.argv[2]).main(sys.argv[3:]))
    elif "wizard" in os.path.basename(sys.executable).lower():
        main.wizard()
    else:
        main.main()


start()
