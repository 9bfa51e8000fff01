"""GWS: the barriers and semaphores that the waves of a whole grid share.

A wave that must wait draws a ticket, sleeps, and runs the instruction again until its ticket has been called.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from hsaref.device.gpu import GWS_RESOURCES, GwsResource
from hsaref.device.instructions.cross_lane import in_first_lane
from hsaref.device.instructions.operands import sgpr_reader
from hsaref.device.instructions.table import Site, Step, define
from hsaref.device.waves.batch import Batch, Stop
from hsaref.device.waves.lanes import collapsed
from hsaref.device.waves.registers import GWS_TICKET, M0

# What one wave does to a resource, given its data. It returns a ticket if it may have to wait.
Action = Callable[[GwsResource, int], int | None]


def _bind(action: Action, site: Site) -> Step:
    m0, offset = sgpr_reader(M0), site.fields["offset"]
    data = in_first_lane(site.operands["data0"]) if "data0" in site.operands else lambda batch: 0

    def step(batch: Batch) -> None:
        numbers = ((m0(batch) >> 16) + offset) % GWS_RESOURCES
        waves = np.empty((batch.size, 3), np.int64)
        waves[:, 0:1], waves[:, 1:2], waves[:, 2:3] = numbers, data(batch) & 0xFFFF, batch.s[GWS_TICKET]
        resources = batch.residents.gpu.gws
        drawn = [(number, ticket or action(resources[number], value) or 0) for number, value, ticket in waves.tolist()]
        tickets = np.array([[ticket if ticket > resources[number].called else 0] for number, ticket in drawn])
        batch.s[GWS_TICKET] = collapsed(tickets)
        if tickets.any():
            batch.pc = collapsed(np.where(tickets, site.pc, site.next_pc))
            batch.stop = Stop.SLEEP

    return step


def _gws(action: Action) -> Action:
    define(action.__name__, partial(_bind, action), ends_block=True)
    return action


@_gws
def ds_gws_init(resource: GwsResource, count: int) -> None:
    resource.counter = count
    resource.called = resource.drawn  # those of a dispatch that was cut short


@_gws
def ds_gws_barrier(resource: GwsResource, others: int) -> int:
    """The wave that finds the counter at 0 lets all go, and sets it for the next time."""
    resource.drawn += 1
    if resource.counter:
        resource.counter -= 1
    else:
        resource.counter, resource.called = others, resource.drawn
    return resource.drawn


@_gws
def ds_gws_sema_br(resource: GwsResource, count: int) -> None:
    resource.counter += count
    served = min(resource.counter, resource.drawn - resource.called)
    resource.counter -= served
    resource.called += served


@_gws
def ds_gws_sema_v(resource: GwsResource, _: int) -> None:
    ds_gws_sema_br(resource, 1)


@_gws
def ds_gws_sema_p(resource: GwsResource, _: int) -> int:
    resource.drawn += 1
    ds_gws_sema_br(resource, 0)
    return resource.drawn


@_gws
def ds_gws_sema_release_all(resource: GwsResource, _: int) -> None:
    resource.called = resource.drawn
