import numpy as np
import pytest
import torch
from gymnasium import spaces

from riskrl import Simplex
from riskrl.policies.encoder import Encoder
from riskrl.policies.heads import Dirichlet, Gaussian, Softmax, head_name

COUNT = 100_000


def scores(head, output):
    """Samples, and the gradient of each one's log-density in the outputs."""
    outputs = torch.tensor(output).unsqueeze(-1).repeat(1, COUNT).requires_grad_()
    sample = head.sample(outputs.detach())
    head.log_prob_and_entropy(outputs, sample)[0].sum().backward()
    return sample, outputs.grad.double()


@pytest.mark.parametrize(
    ("head", "output"),
    [
        *(
            (Dirichlet(Simplex(3)), output)
            for output in (
                [0.0, 0.0, 0.0],
                [-7.0, -7.0, -7.0],
                [-20.0, 0.0, 20.0],
                [25.0, 25.0, 25.0],
                [-1e30, 1.0, 1e30],
            )
        ),
        (Softmax(spaces.MultiDiscrete([2, 3])), [0.0, 1.0, -2.0, 0.5, 3.0]),
        (Gaussian(spaces.Box(-1, 1, (2,))), [0.3, 40.0]),
    ],
)
def test_the_mean_score_is_zero(head, output):
    _, score = scores(head, output)
    assert (score.mean(1).abs() <= 4.5 * score.std(1) / COUNT**0.5).all()


@pytest.mark.parametrize("output", [[0.0, 1.0, -1.0], [-8.0, -7.0, -6.0]])
def test_the_dirichlet_score_gives_the_exact_gradient_of_a_mean_share(output):
    head = Dirichlet(Simplex(3))
    sample, score = scores(head, output)
    estimates = score * head.action(sample)[:, 0]
    outputs = torch.tensor(output, requires_grad=True)
    alpha = head.concentration(outputs.unsqueeze(-1))[0]
    (alpha[0] / alpha.sum()).backward()
    assert ((estimates.mean(1) - outputs.grad).abs() < 4.5 * estimates.std(1) / COUNT**0.5).all()


def test_log_densities_match_torch():
    outputs, families = torch.randn(3, 50), torch.distributions
    softmax, dirichlet = Softmax(spaces.Discrete(3)), Dirichlet(Simplex(3))
    gaussian = Gaussian(spaces.Box(-1, 1, (3,)))
    normal = families.Independent(families.Normal(outputs.T, gaussian.log_std.exp()), 1)
    for head, reference, to_reference in [
        (softmax, families.Categorical(logits=outputs.T), torch.squeeze),
        (dirichlet, families.Dirichlet(dirichlet.concentration(outputs)), torch.exp),
        (gaussian, normal, torch.clone),
    ]:
        sample = head.sample(outputs)
        expected = reference.log_prob(to_reference(sample))
        assert torch.allclose(head.log_prob_and_entropy(outputs, sample)[0], expected, atol=1e-5)


def test_gaussian_actions_respect_each_kind_of_bound():
    low, high = np.float32([-1, 2, -np.inf, -np.inf]), np.float32([3, np.inf, -5, np.inf])
    head = Gaussian(spaces.Box(low, high))
    actions = head.action(torch.tensor([[-100.0] * 4, [100.0] * 4]))
    assert actions.tolist() == [[-1, 2, -5, -100], [3, 102, -105, 100]]


def test_a_head_that_does_not_fit_names_one_that_does():
    with pytest.raises(ValueError, match="use policy=softmax"):
        head_name("gaussian", spaces.Discrete(2))
    with pytest.raises(ValueError, match="use policy=gaussian"):
        head_name("dirichlet", spaces.Box(2, 3, (3,)))
    assert head_name("auto", Simplex(3)) == "dirichlet"


def test_features_do_not_depend_on_units_or_on_how_batches_are_split():
    inputs = torch.randn(100, 2)
    whole, parts = Encoder([0, 0], sharp=[1]), Encoder([0, 0], sharp=[1])
    whole.fit(inputs)
    for part in (1000 * inputs + 5).split(30):
        parts.fit(part)
    assert torch.allclose(whole(inputs), parts(1000 * inputs + 5), atol=1e-5)


def test_a_large_category_stays_distinct_in_few_features():
    features = Encoder([5000, 0], sharp=[1])(torch.arange(5000.0).unsqueeze(-1).expand(-1, 2))
    assert features.shape[1] < 160 and len(features.unique(dim=0)) == 5000
