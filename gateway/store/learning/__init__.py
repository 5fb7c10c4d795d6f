"""The learner's state: experiments, releases, jobs, replays, and the calls that they cost."""
