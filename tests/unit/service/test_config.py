"""Loading and validating the service's configuration."""

import inspect

import pytest

from webmcp_runtime import open_runtime
from webmcp_runtime.service.config import ConfigError, RuntimeConfig, load_config


def test_load_config_with_all_sources_prefers_flags_then_environment_then_file(tmp_path):
    path = tmp_path / "config.toml"
    path.write_text("port = 1\ndrain = 1\n[pool]\nbrowsers = 3\nwarm = 3")
    variables = {
        "PORT": "2",
        "DRAIN": "2",
        "POOL__WARM": "2",
        "ALLOWED_HOSTS": '["a"]',
        "KEY": "k",
        "HEADLESS": "false",
    }
    environment = {f"WEBMCP_RUNTIME_{name}": value for name, value in variables.items()}
    config = load_config(path, environment, {"port": 3, "host": None})
    assert (config.port, config.drain, config.pool.warm, config.pool.browsers) == (3, 2, 2, 3)
    assert (config.allowed_hosts, config.headless, config.host) == (["a"], False, "127.0.0.1")


def test_load_config_with_invalid_variable_names_variable_and_key():
    with pytest.raises(ConfigError, match=r"WEBMCP_RUNTIME_PORT.*port"):
        load_config(None, {"WEBMCP_RUNTIME_PORT": "many"}, {})


@pytest.mark.parametrize(
    ("text", "key"),
    [
        ("prot = 1", "prot"),
        ("[pool]\nwarm = -1", "warm"),
        ("port = '1'", "port"),
        ("egress = ['a b']", "egress"),
        ("port =", "line 1|end of"),
    ],
)
def test_load_config_with_invalid_file_names_file_and_key(tmp_path, text, key):
    (tmp_path / "config.toml").write_text(text)
    with pytest.raises(ConfigError, match=rf"config\.toml: .*({key})"):
        load_config(tmp_path / "config.toml", {}, {})


def test_runtime_config_fields_match_open_runtime_parameters():
    parameters = inspect.signature(open_runtime).parameters
    # The service drains by itself, sets dialogs per session, and does not adopt or authenticate to browsers.
    unexposed_names = {"drain", "dialogs", "adopt", "connect_headers"}
    assert set(RuntimeConfig.__struct_fields__) == parameters.keys() - unexposed_names
    for name in RuntimeConfig.__struct_fields__:
        if parameters[name].default not in (None, ()):
            assert getattr(RuntimeConfig(), name) == parameters[name].default, name
