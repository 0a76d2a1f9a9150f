from tests.support.defined_tools import executed_inputs, open_buy_tool, open_with_tools

__all__ = ["executed_inputs", "open_buy_tool", "open_with_tools"]
