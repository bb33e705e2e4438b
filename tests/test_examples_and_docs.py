import ast
import copy
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from pursuit_lab.cli.arguments import build_parser
from pursuit_lab.experiments.study import Study

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]
RELEASED = sorted(ROOT.glob("tests/stored/*/programs/*.txt"))
TOPICS = sorted({path.stem.lower() for path in PAGES + RELEASED if "```python" in path.read_text()})
NAME_FIELDS = {ast.Name: "id", ast.FunctionDef: "name", ast.ClassDef: "name"}
pytestmark = pytest.mark.slow


@pytest.fixture
def run_script(capsys, monkeypatch, tmp_path):
    """Run a script in this process, which has already loaded torch and the kernels."""
    monkeypatch.chdir(tmp_path)

    def run_as_main(path, *arguments):
        monkeypatch.syspath_prepend(path.parent)
        monkeypatch.setattr(sys, "argv", [str(path), *arguments])
        runpy.run_path(str(path), run_name="__main__")
        return capsys.readouterr().out

    return run_as_main


@pytest.mark.parametrize(
    "example, expected",
    [
        ("quickstart.py", r"score 0\.[4-8]\d, p = 0\.005"),
        ("own_policy.py", r"flock is (responsive|counterproductive)"),
        ("own_simulator.py", r"flock is collaborative"),
        ("third_party_mpe2.py", r"independent: score -?0\.0.*\ncoupled: score 0\.[2-8].*e-"),
        ("gymnasium_seat.py", r"score -?0\.0"),
        (
            "general_ccm.py",
            r"x -> y: skill (0\.9|1\.0).*p = 0\.0[0-4].*\ny -> x: .*p = (1|0\.[1-9])",
        ),
        ("hunting.py --episodes 16 --seeds 2", r"two, sharing +\| 0\."),
        ("trainers/sb3_example.py --timesteps 40000", r"(?s)steps: reward .*\| ppo "),
    ],
)
def test_examples(python, run_script, example, expected):
    script, *arguments = example.split()
    run = python if script == "hunting.py" else run_script  # Its workers import `__main__`.
    assert re.search(expected, run(ROOT / "examples" / script, *arguments))


@pytest.mark.parametrize(
    "path", sorted((ROOT / "examples/studies").glob("*.toml")), ids=lambda path: path.name
)
def test_study_files_are_valid(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed in range(3):  # placeholders for the teams that `seeds.toml` trains
        (directory := tmp_path / f"runs/seeds/maddpg_seed{seed}").mkdir(parents=True)
        shutil.copy(
            ROOT / "agents/maddpg/weights/maddpg.safetensors", directory / "weights.safetensors"
        )
    assert len(Study.load(path).build_jobs()) > 5


def extract_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def compute_cache_key(statements, origins):
    """Return a key for `statements`, and the names that they bind.

    The key ignores comments and the spelling of those names. It includes `origins`, which
    identifies the code that bound each earlier name.
    """
    tree = copy.deepcopy(ast.Module(statements, []))
    nodes = [
        (node, NAME_FIELDS[type(node)]) for node in ast.walk(tree) if type(node) in NAME_FIELDS
    ]
    bound_names = [
        getattr(node, field)
        for node, field in nodes
        if not isinstance(getattr(node, "ctx", None), ast.Load)
    ]
    for node, field in nodes:
        name = getattr(node, field)
        index = bound_names.index(name) if name in bound_names else name not in origins and name
        setattr(node, field, repr((origins.get(name), index)))
    return hash(ast.dump(tree)), bound_names


def run_blocks(blocks, cache, reuse):
    """Execute `blocks` in one namespace, and store the values that each binds in `cache`.

    With `reuse`, a cached block runs only its imports and its final `print` calls.
    """
    namespace, origins = {"__name__": "__main__"}, {}

    def execute_statements(statements):
        exec(compile(ast.Module(statements, []), "<docs>", "exec"), namespace)

    for block in blocks:
        statements, prints = ast.parse(block).body, []
        while statements and ast.unparse(statements[-1]).startswith("print("):
            prints.insert(0, statements.pop())
        key, names = compute_cache_key(statements, origins)
        if reuse and key in cache:
            execute_statements(
                [node for node in statements if isinstance(node, ast.Import | ast.ImportFrom)]
            )
            namespace.update({names[index]: value for index, value in cache[key].items()})
        else:
            execute_statements(statements)
            cache[key] = {i: namespace[name] for i, name in enumerate(names) if name in namespace}
        origins.update({name: (key, names.index(name)) for name in names})
        execute_statements(prints)


@pytest.fixture(scope="module")
def block_cache():
    return {}


def test_a_block_is_reused_only_if_it_and_its_inputs_are_unchanged(capsys):
    cache = {}
    run_blocks(["x = 1", "print('ran'); y = x + 1\nprint(y)"], cache, reuse=False)
    run_blocks(["a = 1  # renamed", "print('ran'); b = a + 1\nprint(-b)"], cache, reuse=True)
    run_blocks(["x = 5", "print('ran'); y = x + 1\nprint(y)"], cache, reuse=True)
    assert capsys.readouterr().out.split() == ["ran", "2", "-2", "ran", "6"]


@pytest.mark.parametrize("topic", TOPICS)
def test_current_and_released_programs_run(
    topic, block_cache, alike, capsys, monkeypatch, tmp_path
):
    """The current page must print what it documents. Released programs must not raise."""
    monkeypatch.chdir(tmp_path)
    for page in PAGES + RELEASED:
        if page.stem.lower() == topic:
            run_blocks(extract_blocks(page, "python"), block_cache, reuse=page in RELEASED)
            printed = capsys.readouterr().out
            if page in PAGES:
                documented = "".join(extract_blocks(page, "text"))
                assert alike(printed, documented, interval_scale=3 if topic == "tutorial" else 1)


def test_the_first_readme_block_runs_in_a_new_process(python, alike):
    code, documented = (extract_blocks(ROOT / "README.md", kind)[0] for kind in ("python", "text"))
    assert alike(python("-c", code), documented)


@pytest.mark.parametrize(
    "printed, documented",
    [
        ("p = 0.11", "p = 0.005"),
        ("p = 0.01", "p = 0.005"),
        ("p = 1e-3", "p = 1e-9"),
        ("14.9 ± 99", "14.9 ± 1.0"),
        ("14.9 ± 0.1", "14.9 ± 1.0"),
        ("16.5 ± 1.0", "14.9 ± 1.0"),
        ("14.9", "14.9 ± 1.0"),
        ("14.9 ± 1.0", "14.9"),
        ("0.01 ± 0.00", "0.00 ± 0.00"),
        ("score -0.81", "score 0.81"),
        ("641", "640"),
        ("1 2", "1"),
        ("responsive", "collaborative"),
        ("", "640"),
    ],
)
def test_the_output_comparison_rejects_a_difference(alike, printed, documented):
    with pytest.raises(AssertionError):
        alike(printed, documented)


@pytest.mark.parametrize(
    "printed, documented",
    [
        ("15.6 ? 1.1", "14.9 ± 1.0"),
        ("12,900 ± 1,200", "13,412 ± 1,347"),
        ("| score   0.78 | ----- |", "|score 0.81|---|"),
        ("0.01 ± 0.03", "-0.01 ± 0.03"),
    ],
)
def test_the_output_comparison_accepts_sampling_error(alike, printed, documented):
    assert alike(printed, documented)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)# ]*)#?([^) ]*)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE) if anchor else []
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
        ]


@pytest.mark.parametrize("page", PAGES + RELEASED, ids=lambda page: page.name)
def test_documented_commands_and_study_files_parse(page, tmp_path):
    for line in "".join(extract_blocks(page, "sh")).splitlines():
        if line.startswith("pursuit-collab "):
            assert build_parser().parse_args(shlex.split(line, comments=True)[1:]).command
    for study in extract_blocks(page, "toml"):
        (tmp_path / "study.toml").write_text(study)
        assert Study.load(tmp_path / "study.toml").build_jobs()


def test_the_api_reference_is_current(run_script):
    assert run_script(ROOT / "docs/api.py") == (ROOT / "docs/api.md").read_text()


@pytest.mark.parametrize(
    "script, expected",
    [
        ("ours.py vector 8", '"seconds"'),
        ("ours.py curve 200", '"seconds"'),
        ("ours.py ippo 16", '"seconds"'),
        ("ccm_tests.py 1", "The false direction"),
        ("compare.py --help", "WORK"),
        ("statistic_search.py 1", "swerve alone"),
    ],
)
def test_benchmarks_run(python, run_script, script, expected):
    name, *arguments = script.split()
    run = run_script if name == "ours.py" else python  # The others start workers or set globals.
    assert expected in run(ROOT / "benchmarks" / name, *arguments)


def test_every_benchmark_workload_runs(python):
    code = (
        "import ours, scaling; "
        "[work[0]() for work in (ours.make_vec_env_workload(2), ours.make_maddpg_workload(0), "
        "ours.make_pairs_workload(99))]; "
        "print(min(scaling.time_vector_step(2, scored=True), scaling.time_parallel_step(), "
        "scaling.time_default_ccm(99)) > 0)"
    )
    assert python("-c", code, PYTHONPATH=str(ROOT / "benchmarks")) == "True\n"


@pytest.mark.integration
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_outside_the_checkout_reproduces_without_torch(source, tmp_path):
    def run_command(*command, **env):
        return subprocess.check_output(command, cwd=tmp_path, env=os.environ | env, text=True)

    run_command(sys.executable, "-m", "venv", "venv")
    requirement = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run_command("venv/bin/pip", "wheel", "--quiet", "--no-deps", str(ROOT))
        requirement = str(next(tmp_path.glob("*.whl")))
    run_command("venv/bin/pip", "install", "--quiet", requirement)
    assert "torch" not in run_command("venv/bin/pip", "list")
    if source == "git":  # Files replace the kernel cache directories, so even root cannot write.
        for package in ("_pursuit", "agents", "collab_wrappers", "pursuit_env"):
            for cache in list(tmp_path.glob(f"venv/lib/*/site-packages/{package}/**/__pycache__")):
                shutil.rmtree(cache)
                cache.touch()
    assert "| maddpg " in run_command(
        "venv/bin/pursuit-collab", "reproduce", XDG_CACHE_HOME=os.devnull
    )
    assert (tmp_path / "results/convergence.png").exists()
