"""The options that several commands have."""

import click

engine = click.option(
    "--engine",
    type=click.Choice(["native", "reference"]),
    help="What runs the simulated GPU's kernels: host code (the default), or plain numpy.",
)
