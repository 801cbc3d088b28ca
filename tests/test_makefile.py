"""Tests how the Makefile selects a Python and builds environments, using stub interpreters."""

import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.requirements import require_executable

ROOT = Path(__file__).parents[1]
PINNED_VERSION = (ROOT / ".python-version").read_text().strip()
PINNED_PYTHON = f"python{PINNED_VERSION}"
NEWER_VERSION, UNSUPPORTED_VERSION = "3.99", "3.13"

# Evaluates `-c` with a fake sys.version_info and imitates `-m venv` and `-m pip`.
# As in a real environment, venv replaces an existing interpreter only with --clear.
STUB_SCRIPT = """#!/bin/sh
case "$1 $2" in
"-c "*)
  exec {real_python} -I -S -c "import sys; sys.version_info = ({major}, {minor}, 0); $2" ;;
"-m venv")
  for directory; do :; done
  echo "venv {major}.{minor} $directory" >> calls.log
  if [ "$3" = --clear ]; then rm -rf "$directory"; fi
  mkdir -p "$directory/bin"
  [ -e "$directory/bin/python" ] || cp "$0" "$directory/bin/python"
  [ -e ensurepip-missing ] && exit 1
  touch "$directory/bin/pip" ;;
"-m pip")
  [ -e "${{0%/*}}/pip" ] || exit 1
  [ "$3" = install ] || exit 0
  shift 3
  echo "pip {major}.{minor} $0 $*" >> calls.log
  printf '#!/bin/sh\\n' > "${{0%/*}}/skewline"
  chmod +x "${{0%/*}}/skewline" ;;
*)
  echo "run $0 $*" >> calls.log ;;
esac
"""


@dataclass(frozen=True)
class ProjectCopy:
    """A copy of the Makefile and its inputs. PATH contains only the subdirectory `bin`."""

    directory: Path

    def write_executable(self, relative_path, script):
        path = self.directory / relative_path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(script)
        path.chmod(0o755)

    def install_python(self, name, version, directory="bin"):
        major, minor = version.split(".")
        script = STUB_SCRIPT.format(
            real_python=shlex.quote(sys.executable), major=major, minor=minor
        )
        self.write_executable(f"{directory}/{name}", script)

    def run_make(self, *arguments, expected_status=0):
        result = subprocess.run(
            ["make", *arguments],
            cwd=self.directory,
            env={"PATH": str(self.directory / "bin")},
            capture_output=True,
            text=True,
        )
        assert result.returncode == expected_status, result.stdout + result.stderr
        return result

    def drain_calls(self):
        log_path = self.directory / "calls.log"
        calls = log_path.read_text().splitlines() if log_path.exists() else []
        log_path.unlink(missing_ok=True)
        return calls


@pytest.fixture
def project(tmp_path):
    require_executable("make")
    for name in ("Makefile", ".python-version", "pyproject.toml"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / "bin").mkdir()
    for name in ("make", "cat", "chmod", "cp", "mkdir", "rm", "touch"):
        (tmp_path / "bin" / name).symlink_to(shutil.which(name))
    return ProjectCopy(tmp_path)


def list_expected_calls(version):
    return [f"venv {version} .venv", f"pip {version} .venv/bin/python --quiet --editable .[fast]"]


def test_pinned_python_is_preferred_to_python3(project):
    project.install_python("python3", NEWER_VERSION)
    project.install_python(PINNED_PYTHON, PINNED_VERSION)
    project.run_make("demo")
    assert project.drain_calls() == list_expected_calls(PINNED_VERSION)


def test_python_version_file_selects_interpreter(project):
    project.install_python("python3", PINNED_VERSION)
    project.install_python(PINNED_PYTHON, PINNED_VERSION)
    project.install_python(f"python{NEWER_VERSION}", NEWER_VERSION)
    (project.directory / ".python-version").write_text(f"{NEWER_VERSION}\n")
    project.run_make("demo")
    assert project.drain_calls() == list_expected_calls(NEWER_VERSION)


@pytest.mark.parametrize("has_broken_shim", [False, True])
def test_python3_is_used_if_pinned_python_is_unavailable(project, has_broken_shim):
    project.install_python("python3", NEWER_VERSION)
    if has_broken_shim:
        project.write_executable(f"bin/{PINNED_PYTHON}", "#!/bin/sh\nexit 127\n")
    assert not project.run_make("demo").stderr
    assert project.drain_calls() == list_expected_calls(NEWER_VERSION)


def test_python_variable_overrides_pinned_python(project):
    project.install_python(PINNED_PYTHON, PINNED_VERSION)
    project.install_python("custom-python", NEWER_VERSION)
    project.run_make("demo", "PYTHON=custom-python")
    assert project.drain_calls() == list_expected_calls(NEWER_VERSION)


@pytest.mark.parametrize("target", ["demo", "test", "kafka", "bench"])
def test_unsupported_python_fails_with_remedy_and_creates_nothing(project, target):
    project.install_python("python3", UNSUPPORTED_VERSION)
    initial_paths = set(project.directory.rglob("*"))
    error_output = project.run_make(target, expected_status=2).stderr
    assert f"Python 3.14 or later, and python3 is {UNSUPPORTED_VERSION}." in error_output
    assert "PYTHON=/path/to/python" in error_output
    assert set(project.directory.rglob("*")) == initial_paths


def test_missing_python_fails_with_remedy(project):
    error_output = project.run_make("demo", expected_status=2).stderr
    assert "python3 is missing" in error_output
    assert "PYTHON=/path/to/python" in error_output


def test_environment_from_older_python_is_rebuilt(project):
    project.install_python("python3", PINNED_VERSION)
    project.run_make("demo")
    project.drain_calls()
    project.install_python("python3", NEWER_VERSION)
    project.run_make("demo")
    assert project.drain_calls() == list_expected_calls(NEWER_VERSION)


def test_environment_from_unsupported_python_is_rebuilt(project):
    project.install_python("python3", PINNED_VERSION)
    project.install_python("python", UNSUPPORTED_VERSION, ".venv/bin")
    (project.directory / ".venv/bin/pip").touch()
    project.run_make("demo")
    assert project.drain_calls() == list_expected_calls(PINNED_VERSION)


def test_environment_without_pip_is_rebuilt(project):
    # On Debian without python3-venv, venv fails after it has created bin/python.
    project.install_python("python3", PINNED_VERSION)
    (project.directory / "ensurepip-missing").touch()
    project.run_make("demo", expected_status=2)
    project.drain_calls()
    (project.directory / "ensurepip-missing").unlink()
    project.run_make("demo")
    assert project.drain_calls() == list_expected_calls(PINNED_VERSION)


def test_current_environment_is_reused(project):
    project.install_python("python3", PINNED_VERSION)
    project.run_make("demo")
    project.drain_calls()
    project.run_make("demo")
    assert project.drain_calls() == []
    project.run_make("demo", "--what-if=pyproject.toml")
    assert project.drain_calls() == list_expected_calls(PINNED_VERSION)[1:]


def test_bench_passes_separate_quix_environment_to_throughput_benchmark(project):
    project.install_python("python3", PINNED_VERSION)
    project.run_make("bench")
    assert project.drain_calls()[:5] == [
        f"venv {PINNED_VERSION} .venv-bench",
        f"pip {PINNED_VERSION} .venv-bench/bin/python --quiet --editable .[bench]",
        f"venv {PINNED_VERSION} .venv-quix",
        f"pip {PINNED_VERSION} .venv-quix/bin/python --quiet --group quix",
        "run .venv-bench/bin/python -m benchmarks.throughput --quix-python .venv-quix/bin/python",
    ]
