"""A page that tampers with the direct lane's messages affects only its own calls and tools."""

import json
from random import Random

from tests.support.helpers import direct_only, evaluate

UNEXPECTED_VALUES = [
    None,
    True,
    -1,
    0,
    1,
    1.5,
    10**30,
    "",
    "t",
    "\ud83c",
    "é" * 600,
    [],
    {},
    [0, "x"],
    {"name": []},
]
DEFINITION = {
    "name": "t",
    "description": "d",
    "inputSchema": {},
    "annotations": {},
    "exposedTo": [],
    "title": "T",
}
ERROR_RESULT = {
    "isError": True,
    "content": [{"type": "text", "text": "x"}],
    "structuredContent": {"error": {"code": "c"}},
}


def mutate_value(random, value):
    if random.random() < 0.15:
        return random.choice(UNEXPECTED_VALUES)
    if isinstance(value, dict):
        return {key: mutate_value(random, item) for key, item in value.items()}
    return [mutate_value(random, item) for item in value] if isinstance(value, list) else value


def create_malformed_message(random, ids):
    message = [
        random.choice([*ids, "t"]),
        random.randrange(-1, 13),
        random.choice([DEFINITION, ERROR_RESULT, "t", [0, "u"]]),
    ]
    text = json.dumps(mutate_value(random, message), separators=(",", ":"))
    cut_index = random.randrange(len(text))
    return random.choice(
        [text] * 6
        + [text[:cut_index], text[:cut_index] + "[" * 3000, f'{ids[0]}"{text}', text[:cut_index] + "9" * 5000]
    )


@direct_only
async def test_malformed_messages_raise_nothing_and_affect_no_other_tab(open_page, start_call):
    tampered_tab, other_tab = (
        await open_page('register("t", waitForever)'),
        await open_page('register("t", () => waitForBarrier("go").then(() => "own"))'),
    )
    other_call = await start_call(other_tab.call, "t")
    lane, other_lane = (tab._page.frames.main.discovery.direct for tab in (tampered_tab, other_tab))
    random, calls = Random(1), []
    for _ in range(300):
        if not calls or calls[-1].done.is_set():
            calls.append(await start_call(tampered_tab.call, "t", timeout=0.01))
        lane.receive_messages(
            "\x1e".join(
                create_malformed_message(random, [*other_lane._batches, *lane._batches]) for _ in range(20)
            )
        )
        tampered_tab.tools()
        await evaluate(other_tab, "0")
    await evaluate(other_tab, 'releaseBarrier("go")')
    assert (await other_call.wait()).value == "own" and len(calls) > 10
    assert all([await call.wait() is not None for call in calls])
