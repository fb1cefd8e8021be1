import gc
import os
import sys

import pytest
import torch
from hypothesis import HealthCheck, settings

import riskrl.report.page  # noqa: F401 (keeps the real `draw_run`)
from riskrl.cli.main import main

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def without_plots(request, monkeypatch):
    """Drawing takes longer than most tests' training."""
    if not request.node.get_closest_marker("draws"):
        monkeypatch.setattr("riskrl.report.plots.draw_run", lambda *_: {})


@pytest.fixture(autouse=True)
def with_a_short_log(monkeypatch):
    monkeypatch.setattr("riskrl.training.trainer._LOG_POINTS", 20)


@pytest.fixture(autouse=True)
def with_few_replays(monkeypatch):
    """By default, a short run replays each step hundreds of times."""
    monkeypatch.setattr("riskrl.learners.replay.distributional.REUSE", (6, 40))


@pytest.fixture(autouse=True)
def without_waiting_for_the_disk(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)


def pytest_collection_finish():
    gc.freeze()  # or every full collection would walk all of torch


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("no CUDA device")


@pytest.fixture
def run(monkeypatch, capsys):
    """Calls the program in this process, and returns what it printed."""
    monkeypatch.delenv("RISKRL_DEBUG", raising=False)
    monkeypatch.setattr(sys, "path", sys.path.copy())

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["riskrl", *arguments])
        main()
        return capsys.readouterr().out

    return call
