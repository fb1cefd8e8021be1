# The objective and the env pick the learner.
{}
