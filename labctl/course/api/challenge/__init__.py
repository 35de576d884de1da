"""`lab.challenge`: a broken situation that the learner fixes in any way that meets a goal and keeps to some rules."""
