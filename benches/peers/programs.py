"""The programs that hold the peers: CUDA sources, compiled into a cache, and Python scripts."""

import hashlib
import importlib.util
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent


class PeerError(Exception):
    """A peer gave no timing."""

    label = "failed"


class NotInstalledError(PeerError):
    """A peer needs something that this machine lacks."""

    label = "missing"


@dataclass(frozen=True)
class Toolchain:
    """How the CUDA peers are compiled, and where they are kept."""

    arch: str
    cache: Path


@dataclass(frozen=True)
class CudaProgram:
    """One translation unit."""

    source: str
    libraries: tuple[str, ...] = ()

    def prepare(self, toolchain: Toolchain) -> list[str]:
        """Compile the source unless the cache holds it, and return the command that starts it."""
        source = HERE / self.source
        flags = ["-O3", "-std=c++17", "--extended-lambda", "-DNVTX_DISABLE", f"-arch={toolchain.arch}"]
        # A versioned name is found in NVIDIA's wheels too, which lack the unversioned link.
        flags += [f"-l:{library}" for library in self.libraries]
        inputs = [*flags, *(path.read_text("utf-8") for path in [source, *sorted(HERE.glob("*.cuh"))])]
        binary = toolchain.cache / f"{source.stem}-{hashlib.sha256(repr(inputs).encode()).hexdigest()[:12]}"
        if not binary.exists():
            compile_cuda(source, flags, binary)
        return [str(binary)]


@dataclass(frozen=True)
class PythonProgram:
    """A script, and the package that it times."""

    source: str
    package: str

    def prepare(self, _toolchain: Toolchain) -> list[str]:
        """Return the command that starts the script."""
        if importlib.util.find_spec(self.package) is None:
            raise NotInstalledError(f"{self.package} is not installed")
        return [sys.executable, str(HERE / self.source)]


Program = CudaProgram | PythonProgram


def find_nvcc() -> str:
    """Look where build.rs does."""
    home = os.environ.get("CUDA_HOME")
    usual = [f"{home}/bin/nvcc", "nvcc"] if home else ["nvcc", "/usr/local/cuda/bin/nvcc"]
    for candidate in [os.environ["NVCC"]] if os.environ.get("NVCC") else usual:
        if nvcc := shutil.which(candidate):
            return nvcc
    raise NotInstalledError("nvcc was not found; set NVCC or CUDA_HOME, or put it on PATH")


def compile_cuda(source: Path, flags: list[str], binary: Path) -> None:
    """Write `binary` whole or not at all."""
    nvcc = find_nvcc()
    toolkit = Path(nvcc).resolve().parent.parent
    search = [flag for lib in ("lib64", "lib") for flag in (f"-L{toolkit / lib}", f"-Xlinker=-rpath={toolkit / lib}")]
    binary.parent.mkdir(parents=True, exist_ok=True)
    partial = binary.with_suffix(".partial")
    command = [nvcc, str(source), "-o", str(partial), *search, *flags]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise PeerError(f"{source.name} does not compile:\n{result.stderr.strip()}")
    partial.replace(binary)
