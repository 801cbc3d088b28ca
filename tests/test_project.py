import subprocess
import sys
import tomllib
import zipfile

import yaml

from tests.generated import ROOT, build_generated_files


def test_generated_files_are_current():
    stale_paths = [
        path for path, text in build_generated_files().items() if (ROOT / path).read_text() != text
    ]
    assert not stale_paths, "run `make generated`"


def test_deployment_files_and_changelog_have_the_package_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    chart = yaml.safe_load((ROOT / "deploy/helm/skewline/Chart.yaml").read_text())
    assert chart["version"] == chart["appVersion"] == version
    assert f"image: skewline:{version}\n" in (ROOT / "deploy/compose.yaml").read_text()
    assert f"\n## {version}\n" in (ROOT / "CHANGELOG.md").read_text()


def test_wheel_contains_all_package_files_and_entry_point(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path],
        cwd=ROOT,
        check=True,
    )
    [wheel] = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive_paths = set(archive.namelist())
        entry_points = archive.read(
            next(name for name in archive_paths if name.endswith("entry_points.txt"))
        )
    source_paths = [
        path for path in (ROOT / "service").rglob("*.*") if "__pycache__" not in path.parts
    ]
    assert archive_paths >= {str(path.relative_to(ROOT / "service")) for path in source_paths}
    assert b"skewline = skewline.cli.main:main" in entry_points


def test_cli_and_scorer_do_not_import_slow_libraries():
    def list_imported_modules(module):
        code = f"import sys, {module}; print(*sys.modules)"
        return set(subprocess.check_output([sys.executable, "-c", code], text=True).split())

    assert not list_imported_modules("skewline.cli.main") & {"numpy", "pydantic"}
    assert not list_imported_modules("skewline.runtime.scorer_role") & {
        "sklearn",
        "scipy",
        "river",
        "polars",
    }
