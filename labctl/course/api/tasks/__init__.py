"""Steps that the learner does by hand: what is asked, the hints, and what is still amiss."""
