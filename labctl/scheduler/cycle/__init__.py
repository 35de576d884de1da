"""The scheduling cycle, which filters and scores nodes for one pod."""
