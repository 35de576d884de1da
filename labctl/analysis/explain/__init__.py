"""Each pod judged alone: the causes of its refusals, the cures, and the settings that do nothing."""
