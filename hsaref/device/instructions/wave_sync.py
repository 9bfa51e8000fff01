"""GWS: the barriers and semaphores that the waves of a whole grid share.

A wave that must wait draws a ticket, sleeps, and runs the instruction again until its ticket has been called.
"""

from collections.abc import Callable

from hsaref.device.gpu import GWS_RESOURCES, GwsResource
from hsaref.device.instructions.cross_lane import in_first_lane
from hsaref.device.instructions.table import define
from hsaref.device.vocabulary.values import U4, bits
from hsaref.device.vocabulary.wave import Wave

# What one wave does to a resource, given its data. It returns a ticket if it may have to wait.
Action = Callable[[GwsResource, int], int | None]


def _run(wave: Wave, action: Action) -> None:
    resource = ((wave.m0 >> 16) + bits(wave.immediate("offset"))) & (GWS_RESOURCES - 1)
    data = in_first_lane(wave, wave.read("data0")) & 0xFFFF if "data0" in wave.operands else U4.type(0)
    wave.use_gws(action, resource, data)


def _gws(action: Action) -> Action:
    define(action.__name__, _run, action)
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
