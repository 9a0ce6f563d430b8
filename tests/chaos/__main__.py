"""Run real turns under random faults, and check that every guarantee held."""

import shutil
import tempfile
from pathlib import Path

import click

from tests.chaos import storm, takeover
from tests.chaos.cluster import Cluster
from turnwheel_worker.plumbing.local.process import interrupt_on_termination


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--turns", type=click.IntRange(1), default=10_000)
@click.option("--faults", type=click.IntRange(0), default=200)
@click.option("--seed", default=1, help="Fixes the turns and the order of faults, but not their timing.")
@click.option("--rate", type=click.IntRange(1), default=18, help="Turns submitted each second.")
@click.option("--sentinel", is_flag=True, help="Use two replicas and three Sentinels, and fail over.")
@click.option("--takeover", "times_takeover", is_flag=True, help="Instead, time takeovers from lost workers.")
@click.option("--trials", type=click.IntRange(1), default=100, help="Kills, and freezes, for --takeover.")
def main(turns, faults, seed, rate, sentinel, times_takeover, trials):
    interrupt_on_termination()
    directory = Path(tempfile.mkdtemp(prefix="turnwheel-chaos-"))
    click.echo(f"Logs and data are in {directory}, and stay there unless the run passes.")
    if times_takeover:
        violations = takeover.judge(takeover.measure(directory, trials=trials, seed=seed), click.echo)
    else:
        with Cluster(directory, sentinel=sentinel) as cluster:
            run = storm.blow(cluster, turns=turns, faults=faults, seed=seed, rate=rate, say=click.echo)
            violations = storm.judge(cluster, run, click.echo)
    if violations:
        raise SystemExit(1)
    shutil.rmtree(directory)


main(prog_name="python -m tests.chaos")
