import pytest

import riskrl
from tests.toys import mean_deviation


def test_axioms_of_an_undeclared_function_are_found():
    assert riskrl.check_risk(mean_deviation).axioms == {"monotone", "cash_additive", "convex"}


@pytest.mark.parametrize(
    ("risk", "lacks"),
    [
        (riskrl.MeanStd(), {"monotone"}),
        (riskrl.MeanVariance(0.1), {"monotone"}),
        (riskrl.VaR(0.2), {"convex"}),
        (riskrl.Variance(), {"monotone", "cash_additive"}),
    ],
)
def test_counter_examples_are_given(risk, lacks):
    report = riskrl.check_risk(risk)
    assert {axiom for axiom, example in report.counter_examples.items() if example} == lacks
    assert "should be" in str(report)


def test_a_false_declaration_is_an_error():
    def boastful(costs, weights):
        return riskrl.MeanStd(2)(costs, weights)

    boastful.monotone = True
    with pytest.raises(ValueError, match="declares monotone"):
        riskrl.check_risk(boastful)


def detached_threshold(costs, weights):
    threshold = riskrl.VaR(0.3)(costs, weights).detach()
    return threshold + (weights * (costs - threshold.unsqueeze(-1)).relu()).sum(-1) / 0.3


@pytest.mark.parametrize(
    ("measure", "cause"),
    [
        (detached_threshold, "in the costs"),
        (lambda z, w: (z * w.detach()).sum(-1), "in the weights"),
        (lambda z, w: z.mean(-1), "weights"),
        (lambda z, w: (z * w).sum(), "last axis"),
        (lambda z, w: (z * w).sum(-1) + z.mean(), "rows"),
        (lambda z, w: (z * w).sum(-1).log(), "not finite"),
        (lambda z, w: (z * w).sum(-1).detach(), "no gradient"),
    ],
)
def test_faulty_measures_are_caught(measure, cause):
    with pytest.raises(ValueError, match=cause):
        riskrl.check_risk(measure)
