"""Questions for the learner, their answers, and the marks."""
