"""A disk cache of compiled programs, so that each agent configuration is compiled only once.

Machine code is stored under a hash of its lowered program. A small second entry, under a key from
`get_source_key`, refers to it, so that a later process need not even trace the function.

An entry is native code. Like a `.pyc` file it is trusted, so the directory must belong to this user
and be writable by no one else. A corrupt entry, or one for another CPU, would crash the process, so
each entry has a checksum and its key includes the CPU's features.
"""

import contextlib
import functools
import hashlib
import json
import os
import pickle
import platform
import stat
import sys
import warnings
import zlib
from collections.abc import Callable, Iterator, Sequence
from importlib import metadata
from itertools import accumulate
from pathlib import Path
from typing import Any

import jax
import numpy as np
import platformdirs

from verve_py.atomic import replace_file
from verve_py.xla import compatibility, cpu

MAX_BYTES = 2**28  # A default agent takes 4 to 6 MB.
_PACKAGE_DIRECTORY = Path(__file__).parents[1]
_SUFFIX = ".program"
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_MANIFEST_NAME = "checksums.json"  # For JAX's own entries, which have no checksum of their own.
_JAX_FLAGS = ("jax_compilation_cache_dir", "jax_persistent_cache_min_compile_time_secs")


def is_enabled() -> bool:
    """Return whether there is a usable cache directory."""
    with contextlib.suppress(OSError):
        _get_cache_directory()
        return True
    return False


def get_source_key(source: Callable[..., Any], static: Any) -> str | None:
    """Return a key for a result that the function `source` and the repr of `static` determine.

    It changes with this package's source code. A third-party function therefore gets no key.
    """
    if isinstance(source, functools.partial):
        return get_source_key(source.func, (static, source.args, source.keywords))
    module = getattr(source, "__module__", "")
    if not module.startswith("verve_py.") or (digest := _hash_sources()) is None:
        return None
    return repr((digest, module, source.__qualname__, static))


def load_entry(key: str | None) -> Any:
    """Return the value stored under `key`, or None on a cache miss."""
    if key is None:
        return None
    try:
        path = _get_entry_path(key)
        content = memoryview(path.read_bytes())
        checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        if hashlib.sha256(payload).digest() != checksum:
            return None
        path.touch()
        return pickle.loads(payload)
    except Exception:  # A missing, corrupt or incompatible entry is a cache miss.
        return None


def store_entry(key: str | None, value: Any) -> None:
    if key is None:
        return
    with contextlib.suppress(OSError), compatibility.warn_on_failure("the program cache"):
        path, payload = _get_entry_path(key), pickle.dumps(value)
        replace_file(path, hashlib.sha256(payload).digest() + payload)
        _evict_old_entries(path.parent)


def load_executable(
    key: str, in_tree: Any, out_tree: Any, devices: Sequence[Any]
) -> jax.stages.Compiled | None:
    """Return the executable stored under `key`, loaded on `devices`, or None on a cache miss."""
    if (serialized := load_entry(key)) is None:
        return None
    try:
        # Relies on `jax.experimental.serialize_executable`.
        from jax.experimental.serialize_executable import deserialize_and_load

        compiled: jax.stages.Compiled = deserialize_and_load(
            serialized, in_tree, out_tree, devices[0].client, devices
        )
    except Exception:
        return None
    return compiled


def store_executable(key: str, executable: jax.stages.Compiled) -> None:
    if jax.config.values["jax_compilation_cache_dir"]:
        return  # An executable from JAX's own cache serialises without its machine code.
    with compatibility.warn_on_failure("the program cache"):
        # Relies on `jax.experimental.serialize_executable`.
        from jax.experimental.serialize_executable import serialize

        store_entry(key, serialize(executable)[0])


@contextlib.contextmanager
def enable_jax_cache() -> Iterator[None]:
    """Put JAX's persistent cache in this directory too. It is process-wide, so for the CLI only."""
    previous_flags = {name: jax.config.values[name] for name in _JAX_FLAGS}
    directory, checksums = None, {}
    try:
        if not previous_flags[_JAX_FLAGS[0]]:  # A directory that the user has set takes precedence.
            with contextlib.suppress(OSError), compatibility.warn_on_failure("the program cache"):
                directory = _get_jax_cache_directory()
                checksums = _remove_corrupt_entries(directory)
                _set_jax_flags(dict(zip(_JAX_FLAGS, (str(directory), 0.05), strict=True)))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Error .* persistent compilation cache entry")
            yield
    finally:
        with compatibility.warn_on_failure("the program cache"):
            _set_jax_flags(previous_flags)
        with contextlib.suppress(OSError):
            _evict_old_entries(_get_cache_directory())
            if directory is not None:
                _write_manifest(directory, checksums)


def _remove_corrupt_entries(directory: Path) -> dict[str, int]:
    """Delete JAX's entries that do not match the manifest, and return the others' checksums."""
    try:
        expected = dict(json.loads((directory / _MANIFEST_NAME).read_bytes()))
    except (FileNotFoundError, TypeError, ValueError):
        expected = {}
    checksums = {}
    for entry in directory.glob("*-cache"):  # Relies on the suffix that JAX gives its entries.
        if (checksum := zlib.crc32(entry.read_bytes())) == expected.get(entry.name):
            checksums[entry.name] = checksum
        else:
            entry.unlink()
    return checksums


def _write_manifest(directory: Path, known_checksums: dict[str, int]) -> None:
    checksums = {
        entry.name: known_checksums.get(entry.name) or zlib.crc32(entry.read_bytes())
        for entry in directory.glob("*-cache")
    }
    if checksums != known_checksums:
        replace_file(directory / _MANIFEST_NAME, json.dumps(checksums).encode())


def _set_jax_flags(flags: dict[str, Any]) -> None:
    for name, value in flags.items():
        jax.config.update(name, value)  # type: ignore[no-untyped-call]
    # Relies on `reset_cache` making JAX read its cache directory option again.
    from jax.experimental.compilation_cache import compilation_cache

    compilation_cache.reset_cache()


def _evict_old_entries(directory: Path) -> None:
    """Delete the least recently used entries beyond `MAX_BYTES`, but never the newest one."""
    entries = [*directory.glob(f"*{_SUFFIX}"), *directory.glob("jax-*/*-cache")]
    entries.sort(key=os.path.getmtime, reverse=True)
    for entry, total_bytes in zip(entries, accumulate(map(os.path.getsize, entries)), strict=True):
        if total_bytes > MAX_BYTES and entry is not entries[0]:
            entry.unlink()


def _get_cache_directory() -> Path:
    name = os.environ.get("VERVE_CACHE_DIR", platformdirs.user_cache_dir("verve_py"))
    if not name:
        raise OSError("The cache is disabled, since VERVE_CACHE_DIR is empty.")
    directory = Path(name)
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    status = directory.stat()
    if sys.platform != "win32" and (
        status.st_uid != os.getuid() or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    ):
        raise PermissionError(f"Other users can write to {directory}.")
    return directory


def _get_entry_path(key: str) -> Path:
    return _get_cache_directory() / (_hash_text(_describe_build() + key) + _SUFFIX)


def _get_jax_cache_directory() -> Path:
    directory = _get_cache_directory() / f"jax-{_hash_text(_describe_host())[:16]}"
    directory.mkdir(mode=0o700, exist_ok=True)
    return directory


def _hash_text(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _describe_host() -> str:
    return repr((platform.node(), platform.machine(), sys.version, _get_cpu_features()))


def _get_cpu_features() -> tuple[Any, ...]:
    """Return XLA's hash of the CPU model and features that it targets, and NumPy's feature list."""
    from jaxlib import xla_client  # Relies on `get_topology_for_devices` and its `fingerprint`.

    topology: Any = xla_client.get_topology_for_devices([cpu.get_device()])
    return topology.fingerprint(), np.show_config(mode="dicts").get("SIMD Extensions")


@functools.cache
def _describe_build() -> str:
    """Describe all that determines the machine code besides the key: the libraries and the host."""
    versions = [metadata.version(name) for name in ("jaxlib", "flax", "optax")]  # Slow to import.
    return repr((jax.__version__, versions, _describe_host(), os.environ.get("XLA_FLAGS")))


@functools.cache
def _hash_sources() -> str | None:
    """Return None without source files, since the package's builds cannot be distinguished then."""
    # Every module is hashed, so that no list of directories has to follow the package's layout.
    sources = sorted(_PACKAGE_DIRECTORY.rglob("*.py"))
    content = b"".join(source.read_bytes() for source in sources)
    return hashlib.sha256(content).hexdigest() if sources else None
