"""The session options that the service accepts and stores."""

import dataclasses

from webmcp_runtime import wire
from webmcp_runtime.model.session_options import SessionOptions


def test_session_settings_fields_match_session_options():
    option_names = {field.name for field in dataclasses.fields(SessionOptions)}
    # The service passes storage_state and id separately, and never writes downloads to its own disk.
    expected_names = option_names - {"storage_state", "id", "downloads"} | {"egress"}
    assert set(wire.SessionSettings.__struct_fields__) == expected_names
