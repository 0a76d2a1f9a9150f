"""Every implementation of the public API has the signatures of the abstract classes."""

import inspect
import typing

import pytest

import webmcp_runtime
from webmcp_runtime import Runtime, Session, Tab
from webmcp_runtime.client.runtime import RemoteRuntime
from webmcp_runtime.client.session import RemoteSession
from webmcp_runtime.client.tab import RemoteTab
from webmcp_runtime.local.runtime import LocalRuntime
from webmcp_runtime.local.session import LocalSession
from webmcp_runtime.local.tab import LocalTab

IMPLEMENTATIONS = [
    (Runtime, LocalRuntime),
    (Runtime, RemoteRuntime),
    (Session, LocalSession),
    (Session, RemoteSession),
    (Tab, LocalTab),
    (Tab, RemoteTab),
]
EXTRA_PARAMETERS = {
    "LocalTab.call": {"authorize"},
    "LocalTab.call_many": {"authorize"},
    "LocalTab.screenshot": {"max_pixels"},
    "LocalSession.open_tab": {"id"},
    "RemoteTab.call": {"idempotency_key"},
}


def list_public_members(interface):
    members = inspect.getmembers(interface, lambda member: callable(member) or isinstance(member, property))
    return {name: member for name, member in members if not name.startswith("_")}


def describe_parameters(function):
    parameters = inspect.signature(function).parameters.values()
    return {parameter.name: (parameter.kind, parameter.default) for parameter in parameters}


@pytest.mark.parametrize(("interface", "implementation"), IMPLEMENTATIONS)
def test_implementation_has_the_parameters_and_defaults_of_its_interface(interface, implementation):
    assert issubclass(implementation, interface) and not inspect.isabstract(implementation)
    for name, expected in list_public_members(interface).items():
        actual = getattr(implementation, name)
        assert isinstance(actual, property) == isinstance(expected, property), name
        if not isinstance(expected, property):
            extra_names = EXTRA_PARAMETERS.get(f"{implementation.__name__}.{name}", set())
            parameters = [item for item in describe_parameters(actual).items() if item[0] not in extra_names]
            assert parameters == list(describe_parameters(expected).items()), name
            assert inspect.iscoroutinefunction(actual) == inspect.iscoroutinefunction(expected), name


@pytest.mark.parametrize("interface", [Runtime, Session, Tab])
def test_interface_docstrings_name_every_parameter(interface):
    for name, member in list_public_members(interface).items():
        assert member.__doc__, name
        parameters = () if isinstance(member, property) else describe_parameters(member).keys() - {"self"}
        for parameter in parameters:
            assert f"{parameter}:" in member.__doc__ or f"``{parameter}``" in member.__doc__, (
                name,
                parameter,
            )


@pytest.mark.parametrize("name", webmcp_runtime.__all__)
def test_public_name_has_a_docstring_and_resolvable_annotations(name):
    value = getattr(webmcp_runtime, name)
    assert value.__doc__
    members = inspect.getmembers(value, inspect.isfunction) if inspect.isclass(value) else []
    for annotated in [value, *(member for member_name, member in members if not member_name.startswith("_"))]:
        assert isinstance(typing.get_type_hints(annotated), dict)
