"""Playwright for Python. It uses the async API, so that calls run concurrently."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from playwright.async_api import Browser, Page, async_playwright

from benchmarks.clients.trial import Trial
from benchmarks.clients.worker import JobConfig, Sample, Workload, WorkloadTable, serve_requests


async def open_tab(browser: Browser, job: JobConfig) -> Page:
    context = await browser.new_context(no_viewport=True)
    page = await context.new_page()
    await page.goto(job["url"])
    await page.evaluate("toolsRegistered")
    return page


@asynccontextmanager
async def open_calls_workload(job: JobConfig) -> AsyncIterator[Workload]:
    async def run_calls(trial: Trial, page: Page, name: str) -> None:
        while trial.is_running():
            input = trial.create_input()
            # timeout=0 saves Playwright one timer per call.
            trial.check_result(input, await page.webmcp.call_tool(name, input, timeout=0))

    async def run_trial(seconds: float) -> Sample:
        trial = Trial(job, seconds)
        async with asyncio.TaskGroup() as group:
            for page in pages:
                for name in job["tool_names"]:
                    group.create_task(run_calls(trial, page, name))
        return trial.compute_sample()

    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(
            executable_path=job["browser"],
            args=[*job["browser_args"], "--enable-features=WebMCP"],
            chromium_sandbox=True,  # As for every client, only browser_args can disable the sandbox.
        )
        async with browser:
            pages = [await open_tab(browser, job) for _ in range(job["tab_count"])]
            yield Workload(run_trial)


WORKLOADS: WorkloadTable = {"calls": open_calls_workload}

if __name__ == "__main__":
    asyncio.run(serve_requests(WORKLOADS, asyncio.to_thread))
