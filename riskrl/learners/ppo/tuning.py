"""The numbers of `ppo` that are not keys. docs/benchmarks.md shows what each device is worth."""

# A risk-averse run is so many times as long as one for the mean, and splits its steps so.
CAUTIOUS_LENGTH = 1.85
NEUTRAL_SHARE, COLD_SHARE, WARM_SHARE = 0.42, 0.38, 0.2

# The mean's branch.
NEUTRAL_TRACE = 0.9
NOVELTY_UNTIL = 0.4  # the share of the branch's steps over which the bonus fades

# The cautious branches.
TRACE = 0.6  # low, since each further step adds the noise of another rare disaster
CRITIC_HOPS = 6  # bootstraps in which the critic's λ-returns span an episode
MEAN_WEIGHT = (0.03, 0.005)  # of the mean in the loss, at first and at last: it breaks ties
SLOPE_FLOOR = 0.5  # in usual slopes; bounds the weight of states that seem safe
WIDTH_FLOOR = 0.5  # in usual slopes; a width that seems to have no effect is still learnt
MOST_SURPRISE = 30.0  # bounds a loss's TD error, in TD errors of the mean per share of the tail
MOST_RATIO = 6.0  # importance ratios are truncated here
KEPT_BUDGETS = 0.3  # the share of replayed episodes that keep their own context
REPLAY_WINDOW = 0.8  # the newest share of a branch's batches that is replayed
PASSES = (2, 6)  # of replay for each batch; the fewest where steps are cheap or inputs many
PASS_WORK = 1200  # passes times features
REPLAY_STEPS = 400_000
LEARNT_SHARE = 0.5  # of the replayed steps, drawn by the size of their advantage

# Both.
FULL_RATE_PASSES = 1.6
FADE = 2
TARGET_KL = 0.02  # the actor slows down while a pass moves it further
NOISE_SPEED = 10.0  # how much faster than the network a Gaussian's deviation learns
BOUND_PENALTY = 0.1  # on outputs so far out that sampling would never return
SCALE_PACE = 0.05  # of running scales, per pass
BETA2 = 0.999  # a long memory, so that Adam does not shrink the rare batch with a disaster
