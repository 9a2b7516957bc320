"""Stopping a run at a chosen checkpoint, as a user who presses Ctrl-C might."""

from contextlib import contextmanager

import pytest

from ergodica.run.job import Job


@contextmanager
def interrupted(pilots, steps):
    """Ends the run at its first checkpoint past `steps` steps of the stage after `pilots` pilots.

    It gives the stages that were saved, by their number of pilots.
    """
    save, stages = Job._save, {}

    def save_and_stop(job):
        saved, (stage, reached, _, _) = save(job), job._position
        stages[stage.pilots] = stage
        if stage.pilots == pilots and reached > stage.first + steps:
            raise SystemExit
        return saved

    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Job, "_save", save_and_stop)
        yield stages
