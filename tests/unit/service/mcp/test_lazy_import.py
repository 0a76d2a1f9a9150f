"""The MCP SDK is imported only when it is needed."""

import subprocess
import sys


def test_serve_command_import_does_not_import_mcp_sdk():
    program = "import sys, webmcp_runtime.cli.commands.serve; sys.exit('mcp' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True, timeout=60)
