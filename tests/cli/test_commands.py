import shutil
import subprocess
import sys

from helpers import read_jsonl, words

HEAVY = "[name for name in ('torch', 'ray', 'mlflow') if name in sys.modules]"


def imported_by(*arguments):
    """Runs the program, and returns its last error line and the heavy libraries that it imported."""
    script = f"import atexit, sys; atexit.register(lambda: print({HEAVY})); from whenabouts.cli import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", script, *map(str, arguments)], capture_output=True, text=True, check=False
    )
    return done, done.stdout.splitlines()[-1]


def test_help_imports_nothing_heavy():
    done, imported = imported_by("train", "--help")
    assert (done.returncode, imported) == (0, "[]")


def test_a_mistake_is_one_line_and_comes_before_ray(data, tmp_path):
    done, imported = imported_by("train", *words(data, {"data.val": "nowhere.csv"}), "--out", tmp_path / "run")
    assert (done.returncode, imported) == (2, "['torch']")
    (line,) = done.stderr.splitlines()
    assert "nowhere.csv does not exist" in line
    assert not (tmp_path / "run").exists()


def test_a_moved_run_predicts_as_it_did_without_ray_or_mlflow(trained, data, tmp_path):
    moved, answers = shutil.copytree(trained, tmp_path / "moved"), tmp_path / "answers.jsonl"
    asked = ["--queries", data["data.test"], "--features", data["data.features"], "--out", answers]
    assert imported_by("predict", moved, *asked)[1] == "['torch']"
    assert read_jsonl(answers) == read_jsonl(moved / "test_predictions.jsonl")


def test_each_public_name_can_be_the_first_that_a_program_imports():
    code = """
import sys, whenabouts
for name in whenabouts.__all__:
    for module in [module for module in sys.modules if module.startswith("whenabouts")]:
        del sys.modules[module]
    getattr(__import__("whenabouts"), name)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
