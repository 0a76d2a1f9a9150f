"""The runtime's workloads for session startup, catalog updates and recovery."""

import json
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from time import perf_counter, process_time
from typing import Any

import trio
from trio.testing import wait_all_tasks_blocked

from benchmarks.clients.trial import Trial
from benchmarks.clients.worker import JobConfig, Sample, Workload, WrongResultError
from benchmarks.fixtures.browser import find_main_process
from webmcp_runtime import Catalog, CdpError, Runtime, Tab, WebTool, define_web_tool, open_runtime

_WRITE_LOGIN = "document.cookie = 'user={0}'; localStorage.user = {0}"
_READ_LOGIN = "`${document.cookie} ${localStorage.user}`"


def open_job_runtime(job: JobConfig) -> AbstractAsyncContextManager[Runtime]:
    if job["connect"]:
        return open_runtime(dispatch=job["dispatch"], connect=job["connect"])
    return open_runtime(dispatch=job["dispatch"], browser=job["browser"], browser_args=job["browser_args"])


class BlockTimer:
    """Accumulates the time inside its `with` blocks, which excludes the setup between them."""

    def __init__(self) -> None:
        self.block_count = 0
        self._elapsed_seconds = 0.0
        self._cpu_seconds = 0.0

    def __enter__(self) -> None:
        self._cpu_seconds -= process_time()
        self._elapsed_seconds -= perf_counter()

    def __exit__(self, *_: object) -> None:
        self._elapsed_seconds += perf_counter()
        self._cpu_seconds += process_time()
        self.block_count += 1

    def compute_sample(self) -> Sample:
        """Return the mean duration of a block in milliseconds."""
        return Sample(self._elapsed_seconds / self.block_count * 1e3, self._cpu_seconds / self.block_count)


def _create_latency_workload(run_iteration: Callable[[BlockTimer], Awaitable[None]]) -> Workload:
    async def run_trial(seconds: float) -> Sample:
        timer = BlockTimer()
        deadline = perf_counter() + seconds
        while not timer.block_count or perf_counter() < deadline:
            await run_iteration(timer)
        return timer.compute_sample()

    return Workload(run_trial)


async def _call_first_tool(job: JobConfig, tab: Tab) -> None:
    trial = Trial(job, 0)
    name = job["tool_names"][0]
    input = trial.create_input()
    await tab.wait_for_tool(name, timeout=30)
    trial.check_result(input, (await tab.call(name, input)).value)


@asynccontextmanager
async def open_session_workload(job: JobConfig) -> AsyncIterator[Workload]:
    async def run_iteration(timer: BlockTimer) -> None:
        await trio.sleep(job["pause_seconds"])
        with timer:
            tab = await runtime.open_tab(job["url"])
            await _call_first_tool(job, tab)
        await tab.aclose()

    async with open_job_runtime(job) as runtime:
        yield _create_latency_workload(run_iteration)


@asynccontextmanager
async def open_update_workload(job: JobConfig) -> AsyncIterator[Workload]:
    def define_tools() -> list[WebTool[Any, Any]]:
        return [
            define_web_tool(
                id=id,
                title=title,
                description=description,
                input_schema=schema,
                annotations=annotations,
                execute=lambda *_: 0,
            )
            for id, title, description, schema, annotations, *_ in map(json.loads, job["signatures"])
        ]

    async def run_iteration(timer: BlockTimer) -> None:
        # This reference keeps the deallocation of the old tools out of the timed block, as for the peer.
        old_tools = catalog.tools
        new_tools = define_tools()
        await wait_all_tasks_blocked()  # Runs the background work that define_tools has delayed.
        with timer:
            changes = await catalog.update(new_tools)
        if len(changes.unchanged) != len(old_tools):
            raise WrongResultError("An update with unchanged tools", changes)

    catalog = Catalog(define_tools())
    async with open_job_runtime(job) as runtime:
        for _ in range(job["tab_count"]):
            tab = await runtime.open_tab(job["url"], catalog=catalog)
            await tab.wait_for_tool(catalog.tools[-1].id, timeout=30)
        yield _create_latency_workload(run_iteration)


async def _crash_renderer(runtime: Runtime) -> None:
    with suppress(CdpError):
        await runtime.tabs[0].cdp("Page.crash")


async def _kill_browser(runtime: Runtime) -> None:
    async with runtime.events() as events:
        find_main_process(runtime.statistics().browsers[0].pid).kill()
        async for event in events:
            if event.type == "browser.lost":
                break


@asynccontextmanager
async def open_recovery_workload(job: JobConfig) -> AsyncIterator[Workload]:
    inject_fault = {"renderer": _crash_renderer, "browser": _kill_browser}[job["failed_process"]]

    async def run_iteration(timer: BlockTimer) -> None:
        # Each iteration has a new runtime, because repeated failures trigger the recovery backoff.
        async with open_job_runtime(job) as runtime:
            tabs = [await runtime.open_tab(job["url"], movable=True) for _ in range(job["tab_count"])]
            for user_id, tab in enumerate(tabs):
                await tab.cdp("Runtime.evaluate", {"expression": _WRITE_LOGIN.format(user_id)})
                await _call_first_tool(job, tab)
                await tab.session.storage_state()
            with trio.fail_after(60), timer:
                await inject_fault(runtime)
                async with trio.open_nursery() as nursery:
                    for tab in tabs:
                        nursery.start_soon(_call_first_tool, job, tab)
            for user_id, tab in enumerate(tabs):
                login = (await tab.cdp("Runtime.evaluate", {"expression": _READ_LOGIN}))["result"]["value"]
                if login != f"user={user_id} {user_id}":
                    raise WrongResultError(f"The login of user {user_id}", login)
            if (recovered_count := runtime.statistics().tabs_recovered) != len(tabs):
                raise WrongResultError(f"The recovery of {len(tabs)} tabs", recovered_count)

    yield _create_latency_workload(run_iteration)
