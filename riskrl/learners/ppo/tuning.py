"""The numbers of `ppo` that are not keys. docs/methods.md gives the reasons."""

# The steps of the cautious branches, for each step of the mean's.
COLD_STEPS, WARM_STEPS = 0.8, 0.4
SHORT_HORIZON, SHORT_COLD_STEPS = 12, 1.6  # on a tensor env with episodes of at most that

# The trials' steps, for each step of training.
TENSOR_TRIALS, MOST_TRIAL_STEPS = 0.8, 60_000_000
GYM_TRIALS = (0.2, 0.25)  # the least, and the most
TRIAL_TAIL = 60  # the episodes in the tail that are wanted
LIMITED_TRIAL_TAIL, LIMITED_GYM_TRIALS = 1400, (0.5, 1.7)  # the same under constraints
MOST_WANTED = 3_000_000  # steps for those episodes, on a Gymnasium env

# Every branch.
MINIBATCH = 512  # steps, within 8 to 16 minibatches a pass
TRACE = 0.9  # the λ of the advantages, at most
TRACE_FADE = 4  # the power of the remaining share with which λ falls to its last value
BOUND_PENALTY = 0.1  # on outputs so far beyond a bound that sampling would never return
LENGTH_PACE = 0.3  # of the running episode length, per batch
SCALE_PACE = 0.05  # of running scales, per pass

# The mean's branch.
NOVELTY_UNTIL = 0.4  # the share of the branch's steps over which the bonus fades
MEAN_FIT_UNTIL = 0.25  # and that after which its inputs keep their scales
MEAN_MAX_NORM, MEAN_BETA2 = 1.0, 0.99  # of the gradient, and Adam's memory

# The same with prices, if a limit is on another signal than the objective.
UNPRICED_STEPS = 0.5  # the share of its steps that the mean's branch then keeps
PRICE_GAINS = 0.3, 0.08  # proportional and integral; it takes more batches than a cautious one
PRICE_MARGIN = 1.0  # standard errors inside a limit, as trials cannot adjust this policy
LEAST_PRICE_LEVEL = -0.5

# The cautious branches: their targets,
COLD_TRACE = 0.2  # each further step adds the noise of another rare disaster
SHORT_TRACE = 0.8  # the least λ on a short episode
LEAD = 0.1  # the credit for each unit of ambition in a budget, within SHORT_HORIZON
MEAN_WEIGHT = 0.003  # of the mean in the loss; it breaks ties
MOST_SURPRISE = 30.0  # bounds the loss's TD error, in TD errors of the mean per share of the tail
BETA2 = 0.999  # with no clipping: neither may shrink the rare batch with a disaster

# their replay,
CAUTIOUS_UPDATES = 60  # the fewest batches of a branch
MOST_BATCH = 16_384  # steps, on a CPU
PASSES = (2, 6)  # for each batch; the fewest where steps are cheap or features many
PASS_WORK = 1200  # passes times features
FULL_RATE_PASSES = 1.6  # with more, the actor's rate falls in proportion
REPLAY_NUMBERS = 10_000_000  # of stored observations and actions
REPLAY_WINDOW = 0.8  # the newest share of the branch's batches
KEPT_BUDGETS = 0.4  # the share of replayed episodes that keep their own context
MOST_RATIO = 6.0  # importance ratios are truncated here
EPISODE_PRIORITY = 1.0  # the gain in priority for each spread that a total is above the median
LEARNT_SHARE = 0.5  # of the replayed steps, drawn by the size of their advantage
PRIORITY_FLOORS = (0.5, 0.1)  # of a step: in proportion to its weight, and flat

# the cold one's multipliers, until it first keeps the limits and after that,
SAFE_LEVEL, FREE_LEVEL = 5.0, 0.5
REFINING_ENTROPY = 0.25  # of its bonus, after that: exploration itself breaks limits

# and their policy.
EARLY = 0.03  # the share of the cold branch's steps at which a copy is kept
FIT_UNTIL = 0.5  # the share of the branch's steps after which its inputs keep their scales
MEMORY_GAIN = 3.0  # the excess ranges widely, and the policy must turn within a small part of it
GATE_RAMP = 0.2  # the share of the warm branch's steps over which it comes to see the excess
LEAST_LOG_STD = (-1.0, -5.0)  # of a Gaussian, at a branch's start and at its end
FLOOR_FADE = 3  # the power of the progress with which that floor falls
MOST_LOG_STD = 2.0
NOISE_SPEED = 10.0  # how much faster than the network a Gaussian's deviation learns
