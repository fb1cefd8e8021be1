import multiprocessing
import re
import runpy
import shlex
import sys
from pathlib import Path

import pytest

from riskrl.cli.grid import expand
from riskrl.cli.listing import fits
from riskrl.sweeps.cells import validated

ROOT = Path(__file__).parent.parent
PAGES = {
    page.name: page.read_text("utf-8") for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
}
SMALL = {
    "train": ["steps=4000", "eval_episodes=200"],
    "evaluate": ["eval_episodes=200"],
}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[page], re.DOTALL)


@pytest.mark.parametrize("page", sorted(page for page in PAGES if "```" in PAGES[page]))
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_pages_examples_run(page, run):
    """Python first, which may make files; then the commands, at a small size."""
    if code := "\n".join(blocks(page, "python")):
        Path("example.py").write_text(code, "utf-8")
        sys.path.insert(0, str(Path.cwd()))  # as for a script; the `run` fixture restores it
        fork = multiprocessing.get_context("fork")  # a new interpreter would import torch again
        process = fork.Process(target=runpy.run_path, args=("example.py", None, "__main__"))
        process.start()
        process.join()
        assert process.exitcode == 0
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").replace("sh scripts/run ", "")
    for program, *words in (
        shlex.split(line, comments=True) for line in lines.splitlines() if line
    ):
        if "hydra/sweeper=optuna" in words:
            assert run(*words, "hydra.sweeper.n_trials=1", *SMALL["train"])
        elif program == "riskrl" and words[0] == "sweep":
            keys = [word for word in words[1:] if not word.startswith(("hydra", "one_run", "+"))]
            assert validated(*expand(keys))
        elif program == "riskrl":
            assert run(*words, *SMALL.get(words[0], []))


def test_links_lead_to_files_and_headings():
    for page, text in PAGES.items():
        for target, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", text):
            path = (ROOT if page == "README.md" else ROOT / "docs") / (target or page)
            assert path.exists(), f"{page} links to {target}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", path.read_text("utf-8").lower(), re.M)
                slugs = [re.sub(r"[^\w -]", "", x).replace(" ", "-") for x in headings]
                assert anchor in slugs, f"{page} links to {target}#{anchor}"


def test_the_table_of_learners_is_the_codes_own():
    assert all(f"| {' | '.join(row)} |" in PAGES["learners.md"] for row in fits())
