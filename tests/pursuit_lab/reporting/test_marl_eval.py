import json
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

READER_SCRIPT = """
import json
from marl_eval.utils.data_processing_utils import create_matrices_for_rliable, data_process_pipeline
data = data_process_pipeline(json.load(open("merged.json")), [])
final, _ = create_matrices_for_rliable(data, "pursuit-collab", [])
print(json.dumps({name: matrix.tolist() for name, matrix in final["mean_return"].items()}))
"""


@pytest.mark.integration
@pytest.mark.parametrize("task, seed_count", [("pincer", 2), ("tag", 5)])
def test_the_documented_merge_keeps_every_algorithm(root, tmp_path, monkeypatch, task, seed_count):
    monkeypatch.chdir(tmp_path)
    Path("docs").symlink_to(root / "docs")
    algorithms = json.loads(Path("docs/benchmark.json").read_text())["pursuit-collab"][task]
    runs = dict(list(algorithms["ippo see_teammates=True"].items())[:seed_count])
    Path("results/leaderboard").mkdir(parents=True)
    Path("results/leaderboard/marl-eval.json").write_text(
        json.dumps({"pursuit-collab": {task: {"mine": runs}}})
    )
    (code,) = re.findall(r"```py\n(.*?)```", Path("docs/benchmark.md").read_text(), re.DOTALL)
    exec(code, {})
    subprocess.run([root / "environments/create.sh", "peer-marl-eval"], check=True)
    python = root / ".venvs/peer-marl-eval/bin/python"
    matrices = json.loads(subprocess.check_output([python, "-c", READER_SCRIPT]))
    assert matrices.keys() == {"mine", *map(str.lower, algorithms)}
    expected = [run["absolute_metrics"]["return"] for run in runs.values()][:3]
    np.testing.assert_allclose(matrices["mine"], expected)
