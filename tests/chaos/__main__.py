"""Run real turns under random faults, and check that every guarantee held."""

import os
import tempfile
from pathlib import Path

import click

from tests.chaos import takeover
from tests.chaos.rig import Rig
from tests.chaos.stores import Cluster, Sentinels, Single
from tests.chaos.storm import Storm
from tests.support.postgres import find_program
from turnwheel_worker.plumbing.local.process import interrupt_on_termination


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--turns", type=click.IntRange(1), default=10_000)
@click.option("--faults", type=click.IntRange(0), default=200)
@click.option("--seed", default=1, help="Fixes the turns and the order of faults, but not their timing.")
@click.option("--rate", type=click.IntRange(1), default=28, help="Callers that arrive each second.")
@click.option("--sentinel", is_flag=True, help="Use two replicas and three Sentinels, and fail over.")
@click.option("--cluster", is_flag=True, help="Use a Redis Cluster, kill its primaries and move its slots.")
@click.option("--archive/--no-archive", default=True, help="Archive to a PostgreSQL of the run's own.")
@click.option("--takeover", "times_takeover", is_flag=True, help="Instead, time takeovers from lost workers.")
@click.option("--trials", type=click.IntRange(1), default=100, help="Kills, and freezes, for --takeover.")
def main(turns, faults, seed, rate, sentinel, cluster, archive, times_takeover, trials):
    if sentinel and cluster:
        raise click.UsageError("Choose one of --sentinel and --cluster.")
    if archive and not times_takeover and not find_program("postgres"):
        raise click.UsageError("PostgreSQL is not installed. Install it, or add --no-archive.")
    interrupt_on_termination()
    directory = Path(tempfile.mkdtemp(prefix="turnwheel-chaos-"))

    def say(text):
        click.echo(text)
        with (directory / "run.log").open("a") as log:
            log.write(text + "\n")

    say(f"The logs are in {directory}. So is the data, which is removed if the run passes.")
    if times_takeover:
        violations = takeover.judge(takeover.measure(directory, trials=trials, seed=seed), say)
    else:
        store = Sentinels if sentinel else Cluster if cluster else Single
        with Rig(directory, store=store, has_archive=archive) as rig:
            storm = Storm(rig, seed=seed, say=say)
            storm.blow(turns=turns, faults=faults, rate=rate)
            violations = storm.judge()
    if violations:
        raise SystemExit(1)
    for folder, _, names in os.walk(directory):
        for name in names:
            if not name.endswith(".log"):
                Path(folder, name).unlink()


main(prog_name="python -m tests.chaos")
